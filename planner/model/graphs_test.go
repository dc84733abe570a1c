package model

import (
	"math"
	"math/rand/v2"
	"slices"
)

// builder makes graphs whose files cost about as much to rebuild as to keep.
type builder struct {
	Graph
	*rand.Rand
	reuse float64
}

func newBuilder(seed uint64, reuse float64) *builder {
	b := &builder{Graph: Graph{ComputePrice: secondsPerHour}, Rand: rand.New(rand.NewPCG(seed, 7)), reuse: reuse}
	b.Files = append(b.Files, File{Bytes: 1, Keep: 1, Producer: NoProducer})
	return b
}

// source is the file that every builder starts with.
const source = 0

func (b *builder) spread() float64 { return math.Exp(b.NormFloat64()) }

func (b *builder) task(outputs int, inputs ...int) (made []int) {
	for range outputs {
		keep := b.spread()
		bytes := 1 + int64(1000*keep)
		made = append(made, len(b.Files))
		b.Files = append(b.Files, File{Bytes: bytes, Frees: bytes, Keep: keep, Reuse: b.reuse * b.spread(), Producer: len(b.Tasks)})
	}
	b.Tasks = append(b.Tasks, Task{Seconds: b.spread(), Inputs: slices.Clone(inputs)})
	return made
}

// tangle adds tasks that read up to fanIn of the latest files.
func (b *builder) tangle(files, fanIn int) {
	for len(b.Files) <= files {
		inputs := make([]int, 1+b.IntN(fanIn))
		for i := range inputs {
			inputs[i] = len(b.Files) - 1 - b.IntN(min(len(b.Files), 6))
		}
		b.task(min(1+b.IntN(5)/3+b.IntN(5)/4, files+1-len(b.Files)), inputs...)
	}
}

// shapes build about so many tasks.
var shapes = map[string]func(b *builder, tasks int){
	"sweep": func(b *builder, tasks int) {
		shared := b.task(2, source)
		for range tasks / 2 {
			b.task(1, b.task(1, shared...)...)
		}
	},
	"chain": func(b *builder, tasks int) {
		for range tasks {
			b.task(1, len(b.Files)-1)
		}
	},
	"fan-in": func(b *builder, tasks int) {
		var results []int
		for _, piece := range b.task(tasks, source) {
			results = append(results, b.task(1, piece)...)
		}
		b.task(1, b.task(1, results...)...)
	},
	"mesh": func(b *builder, tasks int) {
		width := int(math.Sqrt(float64(tasks)))
		layer := b.task(width, source)
		for range width {
			var next []int
			for i := range layer {
				next = append(next, b.task(1, layer[max(i-1, 0):min(i+2, width)]...)...)
			}
			layer = next
		}
	},
	"tangle": func(b *builder, tasks int) { b.tangle(tasks, 3) },
}

// price follows the definition of the model, and shares no code with Evaluate.
func price(g *Graph, evicted []bool) (result score, allowed bool) {
	allowed = true
	for id, f := range g.Files {
		if !evicted[id] {
			result.cost += f.Keep
			continue
		}
		if f.Fixed || f.Producer == NoProducer {
			return result, false
		}
		needed, seconds := make([]bool, len(g.Tasks)), 0.0
		var need func(t int)
		need = func(t int) {
			if needed[t] {
				return
			}
			needed[t] = true
			seconds += g.Tasks[t].Seconds
			for _, in := range g.Tasks[t].Inputs {
				if evicted[in] && g.Files[in].Producer != NoProducer {
					need(g.Files[in].Producer)
				}
			}
		}
		need(f.Producer)
		result.cost += f.Reuse * (f.ReadCost + seconds*g.ComputePrice/3600)
		result.freed += f.Frees
		allowed = allowed && (f.MaxWait == 0 || seconds <= f.MaxWait)
	}
	return result, allowed
}

func bruteForce(g *Graph, goal Goal) score {
	evicted := make([]bool, len(g.Files))
	best, _ := price(g, evicted)
	for set := 0; set < 1<<len(g.Files); set += 2 { // the source stays
		for f := range evicted {
			evicted[f] = set>>f&1 == 1
		}
		if now, allowed := price(g, evicted); allowed && now.beats(best, goal.Free) {
			best = now
		}
	}
	return best
}

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*math.Abs(b) }
