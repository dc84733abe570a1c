package sim

import "testing"

func BenchmarkTwoWaves(b *testing.B) {
	s, err := Load("two-waves", false)
	if err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		result, err := Run(b.Context(), s, Options{Seed: 1})
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(result.LostByWave[1]), "lost")
		b.ReportMetric(float64(result.Copies), "copies")
	}
}
