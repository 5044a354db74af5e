// Package codec is the one encoding of the store, the ledgers and the socket:
// CBOR in which Go strings are byte strings, so that any bytes survive.
package codec

import (
	"bytes"
	"math"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

var encoder = sync.OnceValue(func() cbor.UserBufferEncMode {
	return must(cbor.EncOptions{String: cbor.StringToByteString}.UserBufferEncMode())
})

var decoder = sync.OnceValue(func() cbor.DecMode {
	return must(cbor.DecOptions{
		ByteStringToString: cbor.ByteStringToStringAllowed,
		MaxArrayElements:   math.MaxInt32, // callers bound the size of the input
		MaxMapPairs:        math.MaxInt32,
	}.DecMode())
})

// Append appends the encoding of value to data.
func Append[T any](data []byte, value *T) []byte {
	buffer := bytes.NewBuffer(data)
	return must(buffer, encoder().MarshalToBuffer(value, buffer)).Bytes()
}

// Decode fills value from data, of which it keeps no reference.
func Decode[T any](data []byte, value *T) error { return decoder().Unmarshal(data, value) }

// must is for errors that only a wrong option or an unencodable type can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
