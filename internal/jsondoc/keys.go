package jsondoc

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// UnmarshalStrict reads a file into a struct with encoding/json, and refuses any key that the struct
// has no field for, with its line. It is for files in which a misspelt key would lose data unnoticed.
func UnmarshalStrict(data []byte, into any) error {
	source, err := NewSource(data)
	if err != nil {
		return err
	}
	v, err := source.Parse(0)
	if err != nil {
		return err
	}
	v.Name = "the file"
	c := keyChecker{fields: map[reflect.Type]map[string]reflect.Type{}}
	if c.check(v, reflect.TypeOf(into)); c.Err != nil {
		return c.Err
	}
	return json.Unmarshal(source.Text(), into)
}

type keyChecker struct {
	Reader
	fields map[reflect.Type]map[string]reflect.Type
}

// check leaves a value of the wrong kind for encoding/json to refuse.
func (c *keyChecker) check(v Value, t reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case !v.Present() || reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
	case t.Kind() == reflect.Slice && v.Opens('['):
		for item := range c.Items(v) {
			c.check(item, t.Elem())
		}
	case t.Kind() == reflect.Struct && v.Opens('{'):
		fields := c.fieldsOf(t)
		for key, member := range c.entries(v) {
			if field, known := fields[key]; known {
				c.check(member, field)
				continue
			}
			object := c.Object(v, slices.Sorted(maps.Keys(fields))...)
			if meant := object.Misspelt(Member{key, member}); meant != "" {
				c.Fail(member.Errorf("the key %s is not known; is it a misspelling of %q?", member.Name, meant))
			}
			c.Fail(member.Errorf("the key %s is not known", member.Name))
		}
	}
}

// fieldsOf returns the type of each key of a struct.
func (c *keyChecker) fieldsOf(t reflect.Type) map[string]reflect.Type {
	if c.fields[t] == nil {
		c.fields[t] = map[string]reflect.Type{}
		for _, f := range reflect.VisibleFields(t) {
			if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
				c.fields[t][key] = f.Type
			}
		}
	}
	return c.fields[t]
}
