// Answers, for each line "NAME HEX" of its input, what Go's protobuf module makes of those bytes as that message.
//
// An answer is "error", or the message as Go writes it again in hex: first without its unknown fields, then with them.
// A line that holds a name alone is answered with the message's descriptor.
package main

import (
	"bufio"
	"encoding/hex"
	"fmt"
	"log"
	"os"
	"strings"

	_ "github.com/hyperledger/fabric-protos-go-apiv2/common"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/ledger/rwset"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/ledger/rwset/kvrwset"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/msp"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/orderer"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/orderer/etcdraft"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/peer"
	_ "github.com/hyperledger/fabric-protos-go-apiv2/peer/lifecycle"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

func main() {
	input, output := bufio.NewScanner(os.Stdin), bufio.NewWriter(os.Stdout)
	input.Buffer(nil, 1<<26)
	for input.Scan() {
		name, spelling, hasBytes := strings.Cut(input.Text(), " ")
		kind := must(protoregistry.GlobalTypes.FindMessageByName(protoreflect.FullName(name)))
		if hasBytes {
			fmt.Fprintln(output, answer(kind, must(hex.DecodeString(spelling))))
		} else {
			fmt.Fprintln(output, written(protodesc.ToDescriptorProto(kind.Descriptor())))
		}
	}
	must(0, input.Err())
	must(0, output.Flush())
}

func answer(kind protoreflect.MessageType, data []byte) string {
	whole, known := kind.New().Interface(), kind.New().Interface()
	if proto.Unmarshal(data, whole) != nil {
		return "error"
	}
	must(0, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, known))
	return written(known) + " " + written(whole)
}

func written(message proto.Message) string {
	return hex.EncodeToString(must(proto.MarshalOptions{Deterministic: true}.Marshal(message)))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
