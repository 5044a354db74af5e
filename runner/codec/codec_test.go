package codec_test

import (
	"fmt"
	"reflect"
	"testing"

	"example.org/unit-runner/runner/codec"
	"example.org/unit-runner/runner/ledger"
	"example.org/unit-runner/runner/model"
)

// fill gives every encoded field a value of its own, in which text is not UTF-8.
func fill(v reflect.Value, next *uint64) {
	*next++
	switch n := *next%100 + 1; {
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanUint():
		v.SetUint(n)
	case v.CanFloat():
		v.SetFloat(float64(n) / 3)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("\xe9\x00", n))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case v.Kind() == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"\xff": "\xfe"}))
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Type().Field(i).Tag.Get("cbor") != "-" {
				fill(v.Field(i), next)
			}
		}
	default:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			fill(v.Index(i), next)
		}
	}
}

func survives[T any](t *testing.T, value T) {
	t.Helper()
	var decoded T
	data := codec.Append([]byte("before"), &value)
	err := codec.Decode(data[len("before"):], &decoded)
	clear(data) // the value must not share it
	if err != nil || !reflect.DeepEqual(decoded, value) {
		t.Errorf("%.500s became %.500s (%v)", fmt.Sprintf("%+v", value), fmt.Sprintf("%+v", decoded), err)
	}
}

func everyFieldSurvives[T any](t *testing.T) {
	t.Helper()
	var value T
	survives(t, value)
	fill(reflect.ValueOf(&value).Elem(), new(uint64))
	survives(t, value)
}

// This finds a field that CBOR cannot hold, and two fields with one number.
func TestEveryRecordSurvives(t *testing.T) {
	everyFieldSurvives[model.JobView](t)
	everyFieldSurvives[model.Unit](t)
	everyFieldSurvives[model.Run](t)
	everyFieldSurvives[model.Meta](t)
	everyFieldSurvives[model.Status](t)
	everyFieldSurvives[model.Filter](t)
	everyFieldSurvives[model.Admission](t)
	everyFieldSurvives[ledger.Setup](t)
	everyFieldSurvives[ledger.Assigned](t)
	everyFieldSurvives[ledger.Begun](t)
	everyFieldSurvives[ledger.Ended](t)
}

func TestWhateverIsEncodedCanBeDecoded(t *testing.T) {
	survives(t, model.Run{Jobs: make([]model.JobID, 1_000_000)})
	meta := map[string]string{}
	for i := range 140_000 {
		meta[fmt.Sprint(i)] = ""
	}
	survives(t, model.Context{Meta: meta})
}

func TestANewerFieldIsSkipped(t *testing.T) {
	newer := struct {
		At    model.Time `cbor:"1,keyasint"`
		Extra string     `cbor:"99,keyasint"`
	}{7, "x"}
	var begun ledger.Begun
	if err := codec.Decode(codec.Append(nil, &newer), &begun); err != nil || begun.At != 7 {
		t.Errorf("%+v, %v", begun, err)
	}
}

func TestBrokenInputIsAnError(t *testing.T) {
	whole := codec.Append(nil, &model.Spec{Agent: "a", Args: []string{"b"}})
	for _, data := range [][]byte{nil, whole[:len(whole)-1], append(whole, 0), []byte("\xa1\x02\x9a\x7f\xff\xff\xff")} {
		if codec.Decode(data, new(model.Spec)) == nil {
			t.Errorf("% x was decoded", data)
		}
	}
}
