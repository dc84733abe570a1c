package wire

import (
	"encoding/binary"
	"errors"
	"math"
	"reflect"
	"time"
)

// ErrMalformed reports bytes that break the protocol.
var ErrMalformed = errors.New("malformed message")

// decoder reverses appendValue. After a fault it yields zeros.
type decoder struct {
	rest []byte
	// budget is the memory that lists may still take, so that a short message
	// cannot ask for gigabytes.
	budget uint64
	failed bool
}

// decode fills what into points to.
func decode(payload []byte, into any) error {
	d := decoder{rest: payload, budget: 4*uint64(len(payload)) + 64<<20}
	v := reflect.ValueOf(into).Elem()
	v.SetZero()
	d.value(v)
	if d.failed || len(d.rest) > 0 {
		return ErrMalformed
	}
	return nil
}

func (d *decoder) require(ok bool) bool {
	if !ok {
		d.failed, d.rest = true, nil
	}
	return ok
}

func (d *decoder) take(n uint64) (taken []byte) {
	if d.require(n <= uint64(len(d.rest))) {
		taken, d.rest = d.rest[:n], d.rest[n:]
	}
	return taken
}

func (d *decoder) uint() uint64 {
	n, size := binary.Uvarint(d.rest)
	if d.require(size > 0) {
		d.rest = d.rest[size:]
	}
	return n
}

func (d *decoder) int() int64 {
	n, size := binary.Varint(d.rest)
	if d.require(size > 0) {
		d.rest = d.rest[size:]
	}
	return n
}

func (d *decoder) bool() bool { return d.uint() != 0 }

// count reads the length of a list whose items take itemSize bytes of memory.
func (d *decoder) count(itemSize uintptr) int {
	n := d.uint()
	if !d.require(n <= uint64(len(d.rest)) && n*uint64(itemSize) <= d.budget) {
		return 0
	}
	d.budget -= n * uint64(itemSize)
	return int(n)
}

func (d *decoder) value(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(d.bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		n := d.int()
		d.require(!v.OverflowInt(n))
		v.SetInt(n)
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		n := d.uint()
		d.require(!v.OverflowUint(n))
		v.SetUint(n)
	case reflect.Float64:
		v.SetFloat(math.Float64frombits(d.uint()))
	case reflect.String:
		v.SetString(string(d.take(d.uint())))
	case reflect.Array:
		copy(v.Bytes(), d.take(uint64(v.Len())))
	case reflect.Struct:
		d.fields(v)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if d.bool() {
			d.contents(v)
		}
	default:
		panic("wire: cannot decode " + v.Type().String())
	}
}

func (d *decoder) fields(v reflect.Value) {
	if v.Type() == timeType {
		t := time.Unix(d.int(), int64(d.uint()))
		if d.bool() {
			t = t.UTC()
		}
		*v.Addr().Interface().(*time.Time) = t
		return
	}
	for i := range v.NumField() {
		d.value(v.Field(i))
	}
}

func (d *decoder) contents(v reflect.Value) {
	t := v.Type()
	switch t.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		d.value(v.Elem())
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			v.SetBytes(append([]byte{}, d.take(d.uint())...))
			return
		}
		n := d.count(t.Elem().Size())
		v.Set(reflect.MakeSlice(t, n, n))
		for i := 0; i < n && !d.failed; i++ {
			d.value(v.Index(i))
		}
	case reflect.Map:
		v.Set(reflect.MakeMap(t))
		for n := d.count(t.Key().Size() + t.Elem().Size()); n > 0 && !d.failed; n-- {
			key, elem := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			d.value(key)
			d.value(elem)
			v.SetMapIndex(key, elem)
		}
	}
}
