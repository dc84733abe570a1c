package bus

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/prometheus/procfs"

	"github.com/gems-archive/gems/internal/mesh"
)

const (
	busyEvery = 250 * time.Millisecond
	// idleTicks of busyEvery make a second.
	idleTicks = 4
)

// Pulse makes a host's heartbeats.
type Pulse struct {
	Host mesh.Name
	// Fill adds the host's stores and traffic, and reports whether it has jobs.
	Fill func(*mesh.Heartbeat) (busy bool)

	// working and resting are the processors' seconds at the last look.
	working, resting float64
}

// Run sends a heartbeat at once, and then four a second while there is work and one while there is none.
func (p *Pulse) Run(ctx context.Context, send func(mesh.Heartbeat)) {
	// A new session ends the jobs of the last, as a new process would.
	state := mesh.Heartbeat{Host: p.Host, Boot: rand.Text()}
	for n, tick := 0, time.Tick(busyEvery); ; n++ {
		due := n%idleTicks == 0
		if due {
			p.measure(&state)
		}
		if beat := state; p.Fill(&beat) || due || len(beat.Flows) > 0 || beat.DiskBytes > 0 {
			send(beat)
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

// measure leaves the figures at zero on a system without /proc.
func (p *Pulse) measure(beat *mesh.Heartbeat) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return
	}
	if stat, err := proc.Stat(); err == nil {
		cpu := stat.CPUTotal
		working, resting := cpu.User+cpu.Nice+cpu.System+cpu.IRQ+cpu.SoftIRQ+cpu.Steal, cpu.Idle+cpu.Iowait
		if elapsed := working - p.working + resting - p.resting; elapsed > 0 {
			beat.Load = min(max((working-p.working)/elapsed, 0), 1)
		}
		p.working, p.resting = working, resting
	}
	if memory, err := proc.Meminfo(); err == nil && memory.MemAvailableBytes != nil {
		beat.FreeMemory = int64(*memory.MemAvailableBytes)
	}
}
