package sheet

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func shown(text string, opts Options) string {
	table, err := Read(strings.NewReader(text), opts)
	if err != nil {
		return err.Error()
	}
	var rows []string
	for _, row := range table.Rows {
		rows = append(rows, fmt.Sprint(row.Path, " ", row.Meta))
	}
	return strings.Join(rows, "\n")
}

func TestSpellingsOfOneTable(t *testing.T) {
	const (
		clean = "path,mass,day,ok,who\nr/a,1234.5,2024-03-01,true,Zoë\nr/b,0.25,2024-03-25,false,\n"
		want  = `r/a {"day":"2024-03-01","mass":1234.5,"ok":true,"who":"Zoë"}` + "\n" + `r/b {"day":"2024-03-25","mass":0.25,"ok":false}`
	)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.NewReplacer(",", "\t", "\n", "\r\n").Replace(clean))
	for name, text := range map[string]string{
		"clean":        clean,
		"BOM":          "\ufeff" + clean,
		"UTF-16":       wide,
		"Windows-1252": strings.Replace(clean, "ë", "\xeb", 1),
		"old Mac":      strings.ReplaceAll(clean, "\n", "\r"),
		"title":        "Runs of \"March\",,,,\n\n,,,,\n" + clean + ",,,,\n",
		"German":       "sep=;\nPath;mass;day;ok;who;\nr/a;1.234,5;01.03.2024;WAHR;Zoë;\nr/b;0,25;25.03.2024;FALSCH;;\n",
		"American":     "FILE, mass ,day,ok,who\n./r/a,\"1,234.5\",3/1/24,TRUE, Zoë\nr/b,.25,3/25/24,False\n",
		"pandas":       ",path,mass,day,ok,who\n0,r/a,1234.5,1-Mar-24,True,Zoë\n1,r/b,0.25,\"March 25, 2024\",False,\n",
		"JSON list":    `[{"path":"r/a","mass":1234.5,"day":"2024-03-01","ok":true,"who":"Zoë"},{"path":"r/b","mass":0.25,"day":"2024-03-25","ok":false,"who":null}]`,
		"JSON by path": `{"r/a":{"mass":1234.5,"day":"2024-03-01","ok":true,"who":"Zoë"},"r/b":{"mass":0.25,"day":"2024-03-25","ok":false}}`,
		"JSON lines":   `{"path":"r/a","size":1,"meta":{"mass":1234.5,"day":"2024-03-01","ok":true,"who":"Zoë"}}` + "\n" + `{"path":"r/b","mass":0.25,"day":"2024-03-25","ok":false}`,
	} {
		if got := shown(text, Options{}); got != want {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestDoubtfulTables(t *testing.T) {
	for _, c := range []struct {
		text string
		opts Options
		want string
	}{
		{"path,d\na,01/02/2024", Options{}, `line 2: "01/02/2024" in column "d" could be 2024-02-01 or 2024-01-02; say which with --dates dmy or --dates mdy`},
		{"path,d\na,01/02/2024 1:05 PM", Options{Dates: MonthFirst}, `"2024-01-02T13:05"`},
		{"path,d\na,01/02/2024\nb,13/02/2024\nc,02/13/2024", Options{}, "line 2"},
		{"path,d\na,13/02/2024", Options{Dates: MonthFirst}, "does not fit"},
		{"path,n\na,\"1,234\"", Options{}, "could be 1234 or 1.234"},
		{"path;n\na;1.234", Options{}, "could be 1.234 or 1234"},
		{"path;n\na;1,234", Options{Decimal: Comma}, `{"n":1.234}`},
		{"path;n;m\na;1,234;0,5", Options{}, `{"m":0.5,"n":1.234}`},
		{"path,n\na,1.234", Options{}, `{"n":1.234}`},
		{"path,n\na,(1.5)\nb,２.５-", Options{}, `a {"n":-1.5}` + "\n" + `b {"n":-2.5}`},
		{`{"a": {"d": "25.03.2024", "lot": "12"}}`, Options{}, `{"d":"2024-03-25","lot":"12"}`},
		{"path,n\na,1,5", Options{}, `line 2: "5" is in column 3`},
		{"path,n\na,\"1,5\"", Options{Text: []string{"N"}}, `{"n":"1,5"}`},
		{"path,id,v\na,007,1.2.10\nb,\"=\"\"12\"\"\",1.10", Options{}, `a {"id":"007","v":"1.2.10"}` + "\n" + `b {"id":"12","v":1.10}`},
		{"path,n,land\na,1,NA\nb,NA,DE", Options{}, `a {"land":"NA","n":1}` + "\n" + `b {"land":"DE"}`},
		{"path,n\na,5\" disk", Options{}, `5\" disk`},
		{"path,n\na,\"open\nb,2", Options{}, "line 2"},
		{"path,n\na,1\n\na,2", Options{}, "lines 2 and 4"},
		{"path,n\n,1", Options{}, "line 2: it has values but no path"},
		{"path,n\n../a,1", Options{}, "line 2"},
		{"path,n,n\na,1,2", Options{}, "two columns"},
		{"sample,n\na,1", Options{}, "--path-column"},
		{"sample,n\na,1", Options{PathColumn: "Sample", Under: "raw"}, `raw/a {"n":1}`},
		{"PK\x03\x04\x00", Options{}, "CSV UTF-8"},
		{"[{\"path\":\"a\",\n\"n\":[1]}]", Options{}, `line 2: "n" holds a list`},
		{"[{\"path\":\"a\",\n\"n\":1,}]", Options{}, "line 2: it is not valid JSON"},
	} {
		if got := shown(c.text, c.opts); !strings.Contains(got, c.want) {
			t.Errorf("%q gives %s, want %s", c.text, got, c.want)
		}
	}
}
