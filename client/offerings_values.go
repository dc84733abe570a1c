package client

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode"
)

const (
	maxParameters, maxChoices = 16, 1000
	maxWordBytes, maxAbout    = 64, 1000
)

// NoSuchOffering is the error for a name that is not on offer to the caller.
func NoSuchOffering(name string) error {
	return Errorf(CodeNotFound, "no recipe %.70q is on offer to you; `gemsctl recipe offers` lists those that are", name)
}

// isWord reports whether text means the same in a path, to a shell and to any other program.
func isWord(text string) bool {
	odd := func(c rune) bool { return !unicode.In(c, unicode.L, unicode.N) && !strings.ContainsRune("._+-", c) }
	return strings.Trim(text, ".") != "" && len(text) <= maxWordBytes && !strings.ContainsFunc(text, odd)
}

// decimal is nil for anything but a plain number, such as -1.25.
func decimal(text string) *big.Rat {
	if !isWord(text) || strings.Trim(text, "-.0123456789") != "" || ParseValue(text) != (Value{TypeNumber, text}) {
		return nil
	}
	n, _ := new(big.Rat).SetString(text)
	return n
}

// Whole reports whether a parameter takes only whole numbers.
func (p Parameter) Whole() bool { return len(p.Choices) == 0 && !strings.Contains(p.Min+p.Max, ".") }

// Range says in words what a parameter takes.
func (p Parameter) Range() string {
	switch {
	case len(p.Choices) > 0:
		return "one of " + strings.Join(p.Choices, ", ")
	case p.Whole():
		return fmt.Sprintf("a whole number from %s to %s", p.Min, p.Max)
	}
	return fmt.Sprintf("a plain decimal number from %s to %s", p.Min, p.Max)
}

func (p Parameter) allows(value string) bool {
	if len(p.Choices) > 0 {
		return slices.Contains(p.Choices, value)
	}
	n, low, high := decimal(value), decimal(p.Min), decimal(p.Max)
	if n == nil || low == nil || high == nil || n.Sign() == 0 && value[0] == '-' || p.Whole() && strings.Contains(value, ".") {
		return false
	}
	return n.Cmp(low) >= 0 && n.Cmp(high) <= 0
}

func (p Parameter) validate() error {
	switch {
	case len(p.Choices) > maxChoices || slices.ContainsFunc(p.Choices, func(c string) bool { return !isWord(c) }):
		return Errorf(CodeUsage, "%s takes up to %d choices, each of up to %d letters, digits, dots, +, - and _", p.Name, maxChoices, maxWordBytes)
	case len(p.Choices) == 0 && !p.allows(p.Min):
		return Errorf(CodeUsage, "%s needs either choices, as in A,B,C, or a range of plain numbers, as in 1.5..3.0", p.Name)
	}
	return ValidateKey(p.Name)
}

// Validate refuses an offering in which a value could choose what is run or read, or whose results would share a path.
func (o Offering) Validate() error {
	if !isWord(o.Name) || o.Name[0] == '-' || len(o.About) > maxAbout || len(o.Parameters) > maxParameters {
		return Errorf(CodeUsage, "an offer takes a name of up to %d letters, digits, dots, +, - and _, a description of up to %d bytes and up to %d parameters", maxWordBytes, maxAbout, maxParameters)
	}
	for i, p := range o.Parameters {
		has := func(path Path) bool { return strings.Contains(string(path), "{"+p.Name+"}") }
		lacks := func(path Path) bool { return !has(path) }
		_, fixed := o.Meta.Get(p.Name)
		switch err := p.validate(); {
		case err != nil:
			return err
		case fixed || slices.ContainsFunc(o.Parameters[:i], func(other Parameter) bool { return other.Name == p.Name }):
			return Errorf(CodeUsage, "the parameter %s is given twice; give it once", p.Name)
		case has(o.Tools) || slices.ContainsFunc(o.Inputs, has) || len(o.Command) > 0 && has(Path(o.Command[0])):
			return Errorf(CodeUsage, "{%s} would let a request choose the program, the tools or an input; name those outright, or the folder that holds them", p.Name)
		case slices.ContainsFunc(o.Outputs, lacks):
			return Errorf(CodeUsage, "results for different values of %s would displace each other; put it into every output, as in out/%[1]s{%[1]s}", p.Name)
		}
	}
	for _, out := range o.Outputs {
		if slices.ContainsFunc(o.Inputs, func(in Path) bool { _, inside := out.Below(in); return inside }) {
			return Errorf(CodeUsage, "the output %q lies inside an input, so the first result would change what was approved; write it elsewhere", out)
		}
	}
	return nil
}

// Fill returns the step for some K=V, or says which of them the offering does not allow.
func (o Offering) Fill(values []string) (Step, error) {
	given := map[string]string{}
	for _, pair := range values {
		key, value, _ := strings.Cut(pair, "=")
		if _, twice := given[key]; twice || !slices.ContainsFunc(o.Parameters, func(p Parameter) bool { return p.Name == key }) {
			return Step{}, Errorf(CodeUsage, "%s has no parameter %.70q, or it is given twice; `gemsctl recipe offers` lists its parameters", o.Name, key)
		}
		given[key] = value
	}
	var pairs []string
	for _, p := range o.Parameters {
		if !p.allows(given[p.Name]) {
			return Step{}, Errorf(CodeUsage, "%s must be %.300s, and %.70q is not", p.Name, p.Range(), given[p.Name])
		}
		// ${K} is the shell's, and stays.
		pairs = append(pairs, "${"+p.Name+"}", "${"+p.Name+"}", "{"+p.Name+"}", given[p.Name])
	}
	step, fill := o.Step, strings.NewReplacer(pairs...).Replace
	meta, err := ParseMeta(values)
	step.Meta, step.Command, step.Outputs = meta.Over(o.Meta), nil, nil
	for _, word := range o.Command {
		step.Command = append(step.Command, fill(word))
	}
	for _, out := range o.Outputs {
		out = Path(fill(string(out)))
		step.Outputs, err = append(step.Outputs, out), cmp.Or(err, out.Validate())
	}
	return step, err
}
