package metadb

import "github.com/gems-archive/gems/client"

func (r *Reader) offerings(where string, args ...any) []client.Offering {
	offerings := []client.Offering{}
	for _, details := range column[string](r, `SELECT details FROM offerings WHERE `+where+` ORDER BY name`, args...) {
		offerings = append(offerings, decode[client.Offering](r, details))
	}
	return offerings
}

// Offerings lists the recipes on offer, by name.
func (r *Reader) Offerings() []client.Offering { return r.offerings(`1`) }

// Offering finds one by its name.
func (r *Reader) Offering(name string) (client.Offering, bool) {
	return firstOf(r.offerings(`name = ?`, name))
}

// SetOffering records an offering, in place of any of that name.
func (tx *Tx) SetOffering(o client.Offering) {
	tx.exec(`REPLACE INTO offerings VALUES (?, ?)`, o.Name, tx.encode(o))
}

// RemoveOffering forgets an offering.
func (tx *Tx) RemoveOffering(name string) { tx.exec(`DELETE FROM offerings WHERE name = ?`, name) }
