package jsondoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Marshal encodes a value of a type for which that cannot fail. Unlike
// [json.Marshal] it leaves <, > and & as they are, as Kafka does.
func Marshal(v any) []byte {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err)
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// AnyVersion tells [Unmarshal] not to check a node's version.
const AnyVersion = 0

// Unmarshal decodes a node, whose version must be from 1 to newest, into the tagged
// fields of a struct. It returns the members that no field takes, as JSON without
// the braces. It decodes member by member, because [json.Unmarshal] alone would take
// "Leader" for "leader", and say neither which members are absent nor on which line
// one is wrong.
func Unmarshal(data []byte, newest int64, into any, required ...string) (unknown string, err error) {
	root, err := ParseNode(data)
	if err != nil {
		return "", err
	}
	var r Reader
	target := reflect.ValueOf(into).Elem()
	fields := fieldsOf(target.Type())
	o := r.Object(root, fields.keys...)
	if newest != AnyVersion {
		o.Version(newest)
	}
	for i, key := range fields.keys {
		if slices.Contains(required, key) {
			o.Need(key)
		}
		if v := o.Get(key); v.Present() && r.Err == nil {
			r.Fail(v.Decode(target.FieldByIndex(fields.indexes[i]).Addr().Interface()))
		}
	}
	if r.Err != nil {
		return "", r.Err
	}
	var rest bytes.Buffer
	for _, m := range o.Unknown() {
		if m.Key != "version" {
			rest.Write(append(append([]byte{','}, Marshal(m.Key)...), ':'))
			_ = json.Compact(&rest, m.raw()) // The value is valid JSON.
		}
	}
	return strings.TrimPrefix(rest.String(), ","), nil
}

// structFields lists the JSON keys of a struct, each with the index of its field.
type structFields struct {
	keys    []string
	indexes [][]int
}

var fieldsByType sync.Map

func fieldsOf(t reflect.Type) *structFields {
	if cached, ok := fieldsByType.Load(t); ok {
		return cached.(*structFields)
	}
	fields := &structFields{}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" {
			fields.keys, fields.indexes = append(fields.keys, key), append(fields.indexes, f.Index)
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

// kindNames says what JSON a Go type takes.
var kindNames = map[reflect.Kind]string{
	reflect.String: "text in quotes", reflect.Slice: "a list in [ ]", reflect.Map: "an object in { }", reflect.Struct: "an object in { }",
}

// Decode is [json.Unmarshal] with errors that say where and why. It also refuses a
// repeated key and a null in a list, which that would pass over.
func (v Value) Decode(into any) error {
	var r Reader
	if r.checkNested(v); r.Err != nil {
		return r.Err
	}
	err := json.Unmarshal(v.raw(), into)
	if err == nil {
		return nil
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && kindNames[wrong.Type.Kind()] != "" {
		return v.innermost(v.start + int(wrong.Offset) - 1).mustBe(kindNames[wrong.Type.Kind()])
	}
	if wrong, ok := errors.AsType[*KindError](err); ok && bytes.Equal(wrong.Found, v.raw()) {
		return v.mustBe(wrong.Want)
	}
	return v.Errorf("%s: %w", v.Name, err)
}

func (r *Reader) checkNested(v Value) {
	if v.Opens('[') {
		for item := range r.Items(v) {
			r.checkNested(item)
		}
	} else if v.Opens('{') {
		for _, member := range r.entries(v) {
			r.checkNested(member)
		}
	}
}

// innermost returns the smallest value within v that covers an offset.
func (v Value) innermost(offset int) Value {
	var r Reader
	var children []Value
	if v.Opens('[') {
		children = slices.Collect(r.Items(v))
	} else if v.Opens('{') {
		for _, member := range r.entries(v) {
			children = append(children, member)
		}
	}
	for _, child := range children {
		if child.start <= offset && offset < child.end {
			return child.innermost(offset)
		}
	}
	return v
}
