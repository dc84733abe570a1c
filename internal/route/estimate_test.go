package route

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func observed(gap time.Duration, samples ...float64) (e Estimate) {
	for _, sample := range samples {
		e = e.Observe(sample, gap)
	}
	return e
}

func TestEstimatesStayAmongTheirSamples(t *testing.T) {
	forSeeds(t, 200, func(rng *rand.Rand) {
		var e Estimate
		for range 100 {
			e = e.Observe(10+90*float64(rng.IntN(3))/2, time.Duration(rng.Int64N(int64(2*time.Minute))))
			if !(e.Mean >= 10 && e.Mean <= 100) || exceeds(e.Mean*e.Mean, e.Square) {
				t.Errorf("got %+v", e)
			}
		}
	})
}

func TestAnEstimateShrugsOffAnOutlierAndFollowsAShift(t *testing.T) {
	steady := observed(time.Second, 100, 100, 100, 100)
	if steady.Mean != 100 || steady.Deviation() != 0 {
		t.Errorf("steady: %+v", steady)
	}
	often, seldom := steady.Observe(10, time.Second), steady.Observe(10, time.Hour)
	if often.Mean < 99 || seldom.Mean >= often.Mean || often.Deviation() == 0 {
		t.Errorf("one outlier gives %+v, and after a silence %+v", often, seldom)
	}
	if shifted := observed(time.Second, 100, 100, 100, 100, 10, 10, 10); shifted.Mean != 10 {
		t.Errorf("shifted: %+v", shifted)
	}
}

func TestAnEstimateIgnoresNonsense(t *testing.T) {
	if e := observed(0, 0, 0, math.NaN(), math.Inf(1), -1); e != (Estimate{Samples: 2}) {
		t.Errorf("got %+v", e)
	}
}
