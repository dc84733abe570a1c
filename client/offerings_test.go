package client

import (
	"slices"
	"strings"
	"testing"
)

func sampleOffering() Offering {
	return Offering{
		Name: "sim",
		Step: Step{
			Command: []string{"sh", "-c", "sim {T} ${T} {N} {MODEL}"}, Inputs: []Path{"raw"}, Outputs: []Path{"out/{MODEL}/{T}-{N}"},
			Meta: `{"fixed":1}`,
		},
		Parameters: []Parameter{{Name: "T", Min: "-1.5", Max: "3"}, {Name: "N", Min: "0", Max: "10"}, {Name: "MODEL", Choices: []string{"ising", "potts"}}},
	}
}

func TestAnOfferingTakesOnlyItsValues(t *testing.T) {
	o := sampleOffering()
	step, err := o.Fill([]string{"T=-1.5", "N=10", "MODEL=potts"})
	if err != nil || step.Command[2] != "sim -1.5 ${T} 10 potts" || step.Outputs[0] != "out/potts/-1.5-10" || step.Meta != `{"MODEL":"potts","N":10,"T":-1.5,"fixed":1}` {
		t.Fatalf("got %+v, %v", step, err)
	}
	if o.Command[2] != sampleOffering().Command[2] {
		t.Error("the offering itself was filled in")
	}
	for _, wrong := range []string{
		"T=", "T=-1.51", "T=3.0000000000000000001", "T=1e0", "T=NaN", "T=0x1", "T=1/2", "T=01", "T=1.", "T= 1", "T=1;id", "T=$(id)", `T="1"`, "T={N}", "T=1\n",
		"T=1." + strings.Repeat("0", 70), "N=1.0", "N=-0", "N=11", "MODEL=..", "MODEL=Ising", "MODEL=ising/x", "fixed=2", "LD_PRELOAD=x",
	} {
		key, _, _ := strings.Cut(wrong, "=")
		values := slices.DeleteFunc([]string{"T=1", "N=1", "MODEL=ising"}, func(pair string) bool { return strings.HasPrefix(pair, key+"=") })
		if _, err := o.Fill(append(values, wrong)); CodeOf(err) != CodeUsage {
			t.Errorf("%q gave %v", wrong, err)
		}
	}
	for _, values := range [][]string{{"T=1", "N=1"}, {"T=9", "T=1", "N=1", "MODEL=ising"}} {
		if _, err := o.Fill(values); CodeOf(err) != CodeUsage {
			t.Errorf("%q gave %v", values, err)
		}
	}
}

func TestUnsafeOfferingsAreRefused(t *testing.T) {
	if err := sampleOffering().Validate(); err != nil {
		t.Fatal(err)
	}
	for what, spoil := range map[string]func(*Offering){
		"no name":                func(o *Offering) { o.Name = "" },
		"a chosen program":       func(o *Offering) { o.Command[0] = "bin/{MODEL}" },
		"chosen tools":           func(o *Offering) { o.Tools = "tools/{MODEL}" },
		"a chosen input":         func(o *Offering) { o.Inputs[0] = "raw/{N}" },
		"a shared output":        func(o *Offering) { o.Outputs = append(o.Outputs, "out/log-{T}") },
		"an output in an input":  func(o *Offering) { o.Inputs[0] = "out" },
		"a choice with a slash":  func(o *Offering) { o.Parameters[2].Choices[0] = "a/b" },
		"a choice of dots":       func(o *Offering) { o.Parameters[2].Choices[0] = ".." },
		"a choice for the shell": func(o *Offering) { o.Parameters[2].Choices[0] = "a;b" },
		"an empty range":         func(o *Offering) { o.Parameters[0].Min = "4" },
		"an open range":          func(o *Offering) { o.Parameters[0].Max = "" },
		"a parameter twice":      func(o *Offering) { o.Parameters[1].Name = "T" },
		"fixed and varied":       func(o *Offering) { o.Meta = `{"T":1}` },
	} {
		o := sampleOffering()
		if spoil(&o); CodeOf(o.Validate()) != CodeUsage {
			t.Errorf("%s is accepted", what)
		}
	}
}
