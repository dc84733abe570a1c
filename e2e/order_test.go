package e2e

import (
	"slices"
	"testing"

	"github.com/gems-archive/gems/internal/sim"
)

func TestRealStoresAreRepairedInTheSimulatedOrder(t *testing.T) {
	t.Parallel()
	sizes := map[string]int{
		"three/small": 1 * kB, "three/large": 600 * kB, "two/small": 5 * kB, "two/large": 250 * kB, "derived/small": 2 * kB, "derived/large": 70 * kB,
	}
	for order, want := range map[string][]string{
		"risk": {"two/small", "three/small", "two/large", "three/large", "derived/small", "derived/large"},
		"gems": {"three/small", "derived/small", "two/small", "two/large", "derived/large", "three/large"},
	} {
		t.Run(order, func(t *testing.T) {
			l := newLab(t, "repair: {grace: 0, priority: "+order+`}
rules:
  - {name: two, match: "two/**", copies: 2, stores: [a, b, spare]}
  - {name: derived, match: "derived/**", copies: 3, derivable: true}
  - {name: three, copies: 3}
`, "a", "b", "c", "spare")
			l.run(0, "store pause spare")
			blobs := map[string]string{}
			for path, size := range sizes {
				l.stock(size, path)
				blobs[path] = l.copyOf(path, "spare")
			}
			l.run(0, "store resume spare")
			l.unplug("a")

			l.write("scenario.yaml", []byte("repair: {bandwidth: 1MB/s}\n"))
			var simulated, actual []string
			for _, c := range ask[sim.Result](l, 0, "simulate scenario.yaml --from-catalog --priority "+order).FirstCopies {
				simulated = append(simulated, want[slices.IndexFunc(want, func(path string) bool { return int64(sizes[path]) == c.Bytes })])
			}
			for copies := 1; copies <= len(sizes); copies++ {
				l.run(anyExit, "repair --now --limit 1")
				for path, blob := range blobs {
					if l.exists(blob) && !slices.Contains(actual, path) {
						actual = append(actual, path)
					}
				}
				l.expect(len(actual) == copies, "one copy at a time", actual)
			}
			l.expect(slices.Equal(actual, simulated) && slices.Equal(actual, want), "the same order, real and simulated", actual, simulated, want)
		})
	}
}
