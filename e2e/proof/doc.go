// Package proof tests the engine from outside, on stores in memory: random
// histories against a reference, a fault at every step, and staged races.
//
//	go test ./e2e/proof -run TestHistories -histories 10000
//	go test ./e2e/proof -run TestHistories -seed 1234 -histories 1
package proof
