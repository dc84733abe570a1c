package metadb

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gems-archive/gems/policies"
)

// counts is a Demand without its rule, as the columns named copies have it: a
// number, followed by the sites if there are any. SQL takes that for the number.
type counts policies.Demand

func packCounts(d policies.Demand) any {
	packed := int64(d.Copies | d.Floor<<8)
	if d.Derived {
		packed |= 1 << 16
	}
	if d.At != "" {
		return fmt.Sprintf("%d@%s", packed, d.At)
	}
	return packed
}

// Scan implements sql.Scanner.
func (c *counts) Scan(value any) (err error) {
	packed, plain := value.(int64)
	if c.At = ""; !plain {
		number, sites, _ := strings.Cut(fmt.Sprintf("%s", value), "@")
		packed, err = strconv.ParseInt(number, 10, 64)
		c.At = policies.SiteList(sites)
	}
	c.Copies, c.Floor, c.Derived = int(packed&0xff), int(packed>>8&0xff), packed>>16 != 0
	return err
}
