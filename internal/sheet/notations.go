package sheet

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/text/width"

	"github.com/gems-archive/gems/client"
)

// Decimal is the mark before a number's fraction. Zero leaves it to the file.
type Decimal int

// The marks.
const (
	Point Decimal = 1 + iota
	Comma
)

// DateOrder says how to read 01/02/2027. Zero leaves it to the file.
type DateOrder int

// The orders.
const (
	DayFirst DateOrder = 1 + iota
	MonthFirst
)

var decimalNames, orderNames = [2]string{"point", "comma"}, [2]string{"dmy", "mdy"}

// ParseDecimal reads "point" or "comma".
func ParseDecimal(text string) (Decimal, error) { return parseWay[Decimal](text, decimalNames) }

// ParseDates reads "dmy" or "mdy".
func ParseDates(text string) (DateOrder, error) { return parseWay[DateOrder](text, orderNames) }

func parseWay[Way ~int](text string, names [2]string) (Way, error) {
	i := slices.Index(names[:], strings.ToLower(text))
	if i < 0 {
		return 0, fmt.Errorf("write %s or %s", names[0], names[1])
	}
	return Way(i + 1), nil
}

// lazily spares the commands that read no table the cost of compiling.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	typography   = strings.NewReplacer("\u00a0", " ", "\u202f", " ", "\u2009", " ", "’", "'", "−", "-")
	swapMarks    = strings.NewReplacer(",", ".", ".", ",")
	dropGrouping = strings.NewReplacer(",", "", " ", "", "'", "")
	// Groups have three digits, but for the two of India.
	groupedNumber = lazily(`^-?[1-9]\d{0,2}(([, ']\d{3})+|(,\d\d)+,\d{3})(\.\d+)?$`)
)

// readNumber reads with a decimal point, and with a decimal comma.
func readNumber(text string) [2]string {
	text = typography.Replace(width.Fold.String(text))
	// Accounts write (1.50) or 1.50-. Without a fraction that could as well be a label.
	if digits, ok := strings.CutSuffix(text, "-"); ok && strings.ContainsAny(text, ".,") {
		text = "-" + digits
	} else if strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")") && strings.Contains(text, ".") {
		text = "-" + text[1:len(text)-1]
	}
	// A plus before many digits begins a telephone number.
	if len(text) < 8 || strings.ContainsAny(text, ".,") {
		text = strings.TrimPrefix(text, "+")
	}
	withPoint := func(text string) string {
		if strings.ContainsAny(text, ", '") && groupedNumber().MatchString(text) {
			text = dropGrouping.Replace(text)
		}
		if v := client.ParseValue(text); v.Type == client.TypeNumber {
			return v.Text
		}
		return ""
	}
	return [2]string{withPoint(text), withPoint(swapMarks.Replace(text))}
}

var (
	dateAndTime = lazily(`(?i)^(.+?)(?:(?:T|,? +)(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)? ?([ap]m)? ?(Z|UTC|[+-]\d\d:?\d\d)?)?$`)
	// A short year after points needs two digits in each part, or 1.2.10 would be a date.
	yearLast = lazily(`^(?:(\d\d?)[/-](\d\d?)[/-](\d\d|\d{4})|(\d\d?)\. ?(\d\d?)\. ?(\d{4})|(\d\d)\.(\d\d)\.(\d\d))$`)
	ordinal  = lazily(`(\d)(st|nd|rd|th)\b`)

	plainLayouts = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2006年1月2日"}
	namedLayouts = []string{"2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2 Jan 06", "Monday January 2 2006", "Monday 2 January 2006", "Mon Jan 2 2006", "Mon 2 Jan 2006"}
)

// readDate reads with the day first, and with the month first.
func readDate(text string) (as [2]string) {
	if len(text) < len("1/2/27") || !strings.ContainsAny(text, "0123456789") || client.ParseValue(text).Type == client.TypeNumber {
		return as
	}
	parts := dateAndTime().FindStringSubmatch(typography.Replace(width.Fold.String(text)))
	if parts == nil {
		return as
	}
	clock := ""
	if hour, err := strconv.Atoi(parts[2]); err == nil {
		if parts[5] != "" && hour <= 12 {
			if hour %= 12; strings.EqualFold(parts[5], "pm") {
				hour += 12
			}
		}
		clock = fmt.Sprintf("T%02d:%s%s%s", hour, parts[3], parts[4], strings.Replace(strings.ToUpper(parts[6]), "UTC", "Z", 1))
	}
	for way, day := range readDay(parts[1]) {
		if _, _, ok := client.ParseDate(day + clock); ok {
			as[way] = day + clock
		}
	}
	return as
}

func readDay(text string) [2]string {
	parse := func(text string, layouts ...string) string {
		for _, layout := range layouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t.Format(time.DateOnly)
			}
		}
		return ""
	}
	if parts := yearLast().FindStringSubmatch(text); parts != nil {
		slashed := strings.Join(slices.DeleteFunc(parts[1:], isEmpty), "/")
		if dayFirst := parse(slashed, "2/1/2006", "2/1/06"); strings.Contains(text, ".") {
			// No country writes points with the month first.
			return [2]string{dayFirst, dayFirst}
		}
		return [2]string{parse(slashed, "2/1/2006", "2/1/06"), parse(slashed, "1/2/2006", "1/2/06")}
	}
	day := parse(text, plainLayouts...)
	if day == "" {
		words := strings.FieldsFunc(ordinal().ReplaceAllString(text, "$1"), func(r rune) bool { return strings.ContainsRune(" ,.-/", r) })
		day = parse(strings.Join(words, " "), namedLayouts...)
	}
	return [2]string{day, day}
}
