package wire

import (
	"encoding/binary"
	"math"
	"reflect"
	"time"
)

// Values are encoded field by field, without names. JSON would alter strings
// that are not UTF-8, refuse years past 9999 and take several times as long;
// gob would turn a pointer to zero into nil.

var timeType = reflect.TypeFor[time.Time]()

// appendValue encodes v, which must be addressable. It panics on a type that
// cannot travel, such as a function.
func appendValue(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.Bool:
		return appendBool(b, v.Bool())
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return binary.AppendVarint(b, v.Int())
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return binary.AppendUvarint(b, v.Uint())
	case reflect.Float64:
		return binary.AppendUvarint(b, math.Float64bits(v.Float()))
	case reflect.String:
		return append(binary.AppendUvarint(b, uint64(v.Len())), v.String()...)
	case reflect.Array:
		return append(b, v.Bytes()...)
	case reflect.Struct:
		return appendStruct(b, v)
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if b = appendBool(b, !v.IsNil()); v.IsNil() {
			return b
		}
		return appendContents(b, v)
	}
	panic("wire: cannot encode " + v.Type().String())
}

func appendBool(b []byte, set bool) []byte {
	if set {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendStruct(b []byte, v reflect.Value) []byte {
	if v.Type() == timeType {
		t, _ := reflect.TypeAssert[time.Time](v)
		b = binary.AppendVarint(b, t.Unix())
		b = binary.AppendUvarint(b, uint64(t.Nanosecond()))
		return appendBool(b, t.Location() == time.UTC)
	}
	for i := range v.NumField() {
		b = appendValue(b, v.Field(i))
	}
	return b
}

func appendContents(b []byte, v reflect.Value) []byte {
	if v.Kind() == reflect.Pointer {
		return appendValue(b, v.Elem())
	}
	b = binary.AppendUvarint(b, uint64(v.Len()))
	if v.Kind() == reflect.Slice {
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return append(b, v.Bytes()...)
		}
		for i := range v.Len() {
			b = appendValue(b, v.Index(i))
		}
		return b
	}
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for entry := v.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		elem.SetIterValue(entry)
		b = appendValue(appendValue(b, key), elem)
	}
	return b
}
