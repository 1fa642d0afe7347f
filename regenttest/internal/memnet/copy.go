package memnet

import (
	"reflect"
	"slices"

	"github.com/regent/regent/cluster"
)

// Copy returns a message as it would arrive over a network: sharing no memory
// with the original, without the fields that do not travel, and with each
// error reduced to its code and text.
func Copy[M any](message M) M {
	detach(reflect.ValueOf(&message).Elem())
	return message
}

// detach replaces all that v refers to with copies.
func detach(v reflect.Value) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *error:
		*p = copyError(*p)
	case *cluster.Partition: // by hand, since one message may hold a million
		detachAssignment(&p.Assignment)
		detachState(&p.PartitionState)
		p.Offline = slices.Clone(p.Offline)
	case *cluster.Broker:
		p.Endpoints, p.Features, p.FailAfter, p.Capacity, p.LoadLimits = slices.Clone(p.Endpoints), nil, 0, 0, nil
	case *cluster.Assignment:
		detachAssignment(p)
	case *cluster.PartitionState:
		detachState(p)
	default:
		detachParts(v)
	}
}

func detachParts(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		v.Set(detached(v.Elem()))
	case reflect.Pointer:
		v.Set(detached(v.Elem()).Addr())
	case reflect.Struct:
		for i := range v.NumField() {
			detach(v.Field(i))
		}
	case reflect.Slice:
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		for i := range v.Len() {
			detach(v.Index(i))
		}
	case reflect.Map:
		fresh := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			fresh.SetMapIndex(key, detached(value))
		}
		v.Set(fresh)
	}
}

func detached(v reflect.Value) reflect.Value {
	fresh := reflect.New(v.Type()).Elem()
	fresh.Set(v)
	detach(fresh)
	return fresh
}

func detachAssignment(a *cluster.Assignment) {
	*a = cluster.Assignment{Replicas: slices.Clone(a.Replicas), Adding: slices.Clone(a.Adding), Removing: slices.Clone(a.Removing)}
}

func detachState(s *cluster.PartitionState) {
	s.ISR, s.LostStorage, s.Queued = slices.Clone(s.ISR), "", nil
}

func copyError(err error) error { return cluster.CodeOf(err).Errorf("%v", err) }
