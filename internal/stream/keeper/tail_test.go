package keeper

import (
	"testing"
	"time"
)

func TestAStreamThatNeverRestsLetsGoOfWhatIsSealedAndOld(t *testing.T) {
	const messages, life = 100, int64(tailLife / time.Second)
	began := time.Unix(1e9, 0)
	for sealed, wantFirst := range map[int64]int64{0: 0, 10: 10, messages - 1: messages - life} {
		var s Stream
		s.filed.State.Sealed.Position = sealed
		for i := range int64(messages) {
			s.tail = append(s.tail, &message{From: point{Position: i}, To: point{Position: i + 1}, Time: began.Add(time.Duration(i) * time.Second)})
		}
		s.dropStale(began.Add(messages * time.Second))
		if first := s.tail[0].From.Position; first != wantFirst {
			t.Errorf("with %d records sealed, memory begins at %d, want %d", sealed, first, wantFirst)
		}
	}
}
