package main

import (
	"strings"
	"testing"

	"github.com/gems-archive/gems/client"
)

func TestRecordsStayTextOnATerminalAndReducedOnesAreMarked(t *testing.T) {
	for _, c := range []struct {
		format   client.StreamFormat
		terminal bool
		record   client.Record
		want     string
	}{
		{client.FormatLines, true, client.Record{Data: []byte("a\tb\x1b[2J\xff\r")}, "a\tb\\x1b[2J\\xff\n"},
		{client.FormatLines, false, client.Record{Data: []byte("a\x1b\xff\r")}, "a\x1b\xff\r\n"},
		{client.FormatBytes, true, client.Record{Position: 7, Name: "../\x1bc.tif", Data: []byte("\x1bc")}, "000000000007-_c.tif: 2 B, not shown on a terminal; use --out FOLDER or a pipe\n"},
		{client.FormatJSON, false, client.Record{Data: []byte(`{"T":1}`), Reduced: true}, `{"_reduced":true,"T":1}` + "\n"},
		{client.FormatJSON, false, client.Record{Data: []byte(`{ }`), Reduced: true}, `{"_reduced":true}` + "\n"},
	} {
		var out strings.Builder
		o := recordOutput{app: &app{out: newPrinter(&out)}, terminal: c.terminal}
		if err := o.write(t.Context(), c.format, &c.record); err != nil || o.out.flush() != nil || out.String() != c.want {
			t.Errorf("%q came out as %q, want %q: %v", c.record.Data, &out, c.want, err)
		}
	}
}

func TestSharesAreFractionsOrPercentages(t *testing.T) {
	for text, want := range map[string]float64{"0.25": 0.25, "25%": 0.25, " 100 %": 1, "0": 0, "25": -1, "-1%": -1, "NaN": -1, "": -1} {
		if got, err := parseShare(text); err != nil != (want < 0) || err == nil && got != want {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}
