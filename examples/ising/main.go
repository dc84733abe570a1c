// Ising simulates a two-dimensional magnet by the Metropolis method. It is the
// program of the worked example in docs/recipes.md.
//
//	ising SETTINGS TEMPERATURE FOLDER
//
// SETTINGS holds the lattice's width, the number of sweeps and a seed. FOLDER gets
// the lattice after each sweep, and the magnetisation. The same arguments always
// give the same bytes.
package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
)

// lattice holds spins of 0 and 1, and wraps around at its edges.
type lattice struct {
	width int
	spins []byte
}

// sweep offers each spin one flip, and returns the mean spin, from -1 to 1.
func (l lattice) sweep(chance [5]float64, random *rand.Rand) float64 {
	up, n := 0, len(l.spins)
	for i, spin := range l.spins {
		row, alike := i-i%l.width, 0
		for _, neighbour := range [4]int{row + (i+1)%l.width, row + (i+l.width-1)%l.width, (i + l.width) % n, (i + n - l.width) % n} {
			alike += int(1 ^ spin ^ l.spins[neighbour])
		}
		if random.Float64() < chance[alike] {
			l.spins[i] ^= 1
		}
		up += int(l.spins[i])
	}
	return 2*float64(up)/float64(n) - 1
}

func simulate(settings string, temperature float64, folder string) error {
	text, err := os.ReadFile(settings)
	if err != nil {
		return err
	}
	var width, sweeps int
	var seed uint64
	if _, err := fmt.Sscan(string(text), &width, &sweeps, &seed); err != nil || width < 2 || width > 1<<14 {
		return fmt.Errorf("%s has to hold a width from 2 to 16384, a number of sweeps and a seed", settings)
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(folder, "frames.pgm"))
	if err != nil {
		return err
	}
	// A flip costs energy for each neighbour that is alike, and gains it for the others.
	var chance [5]float64
	for alike := range chance {
		chance[alike] = math.Exp(-4 * float64(alike-2) / temperature)
	}
	l, random := lattice{width, bytes.Repeat([]byte{1}, width*width)}, rand.New(rand.NewPCG(seed, 0))
	frames, table, mean := bufio.NewWriter(file), []byte("sweep,magnetisation\n"), 1.0
	for sweep := range sweeps {
		mean = l.sweep(chance, random)
		table = fmt.Appendf(table, "%d,%.5f\n", sweep+1, mean)
		// Flush reports what these could not write.
		_, _ = fmt.Fprintf(frames, "P5 %d %d 1\n", width, width)
		_, _ = frames.Write(l.spins)
	}
	fmt.Printf("magnetisation at %g: %.3f\n", temperature, mean)
	return errors.Join(frames.Flush(), file.Close(), os.WriteFile(filepath.Join(folder, "magnetisation.csv"), table, 0o644))
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: ising SETTINGS TEMPERATURE FOLDER")
	}
	temperature, err := strconv.ParseFloat(os.Args[2], 64)
	if err != nil || !(temperature > 0) {
		log.Fatalf("the temperature %q is not a positive number", os.Args[2])
	}
	if err := simulate(os.Args[1], temperature, os.Args[3]); err != nil {
		log.Fatal(err)
	}
}
