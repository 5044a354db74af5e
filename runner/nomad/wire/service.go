// Package wire is as much of Nomad's plugin protocol as the driver uses.
//
// Field numbers, service names and method names are Nomad's. Other names never
// travel, except RecoverableError's, which gives the .proto files their package.
// Fields that are not declared here survive a round trip.
package wire

//go:generate go run ./generate

import (
	"context"
	"os"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
)

// APIVersion is the version of Nomad's driver API.
const APIVersion = "v0.1.0"

// Empty is a message without fields.
type Empty = emptypb.Empty

// Driver is a task driver. Nomad gets Unimplemented for any other method.
type Driver interface {
	PluginInfo(context.Context, *Empty) (*PluginInfo, error)
	ConfigSchema(context.Context, *Empty) (*Schema, error)
	SetConfig(context.Context, *PluginConfig) (*Empty, error)

	TaskConfigSchema(context.Context, *Empty) (*Schema, error)
	Capabilities(context.Context, *Empty) (*CapabilitiesReply, error)
	StartTask(context.Context, *StartRequest) (*StartReply, error)
	RecoverTask(context.Context, *RecoverRequest) (*Empty, error)
	WaitTask(context.Context, *TaskRef) (*WaitReply, error)
	StopTask(context.Context, *StopRequest) (*Empty, error)
	DestroyTask(context.Context, *DestroyRequest) (*Empty, error)
	SignalTask(context.Context, *SignalRequest) (*Empty, error)

	Fingerprint(context.Context, *Empty, func(*Fingerprint) error) error
	TaskEvents(context.Context, *Empty, func(*TaskEvent) error) error
	TaskStats(context.Context, *StatsRequest, func(*StatsReply) error) error
}

const cookieVariable = "NOMAD_PLUGIN_MAGIC_COOKIE"

// StartedByNomad reports whether there is an agent to Serve.
func StartedByNomad() bool { return os.Getenv(cookieVariable) != "" }

// Serve answers the Nomad agent that started this process, until it says to exit.
func Serve(driver Driver) {
	plugin.Serve(&plugin.ServeConfig{
		HandshakeConfig: plugin.HandshakeConfig{
			ProtocolVersion:  2,
			MagicCookieKey:   cookieVariable,
			MagicCookieValue: "e4327c2e01eabfd75a8a67adb114fb34a757d57eee7728d857a8cec6e91a7255",
		},
		Plugins:    plugin.PluginSet{"driver": services{driver: driver}},
		GRPCServer: plugin.DefaultGRPCServer,
	})
}

type services struct {
	plugin.NetRPCUnsupportedPlugin
	driver Driver
}

func (services) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	panic("the client is Nomad")
}

func (s services) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	d := s.driver
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "hashicorp.nomad.plugins.base.proto.BasePlugin",
		Methods: []grpc.MethodDesc{
			unary("PluginInfo", d.PluginInfo),
			unary("ConfigSchema", d.ConfigSchema),
			unary("SetConfig", d.SetConfig),
		},
	}, nil)
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: "hashicorp.nomad.plugins.drivers.proto.Driver",
		Methods: []grpc.MethodDesc{
			unary("TaskConfigSchema", d.TaskConfigSchema),
			unary("Capabilities", d.Capabilities),
			unary("StartTask", d.StartTask),
			unary("RecoverTask", d.RecoverTask),
			unary("WaitTask", d.WaitTask),
			unary("StopTask", d.StopTask),
			unary("DestroyTask", d.DestroyTask),
			unary("SignalTask", d.SignalTask),
		},
		Streams: []grpc.StreamDesc{
			streaming("Fingerprint", d.Fingerprint),
			streaming("TaskEvents", d.TaskEvents),
			streaming("TaskStats", d.TaskStats),
		},
	}, nil)
	return nil
}

func unary[Request, Reply any](name string, method func(context.Context, *Request) (*Reply, error)) grpc.MethodDesc {
	return grpc.MethodDesc{MethodName: name, Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		request := new(Request)
		if err := decode(request); err != nil {
			return nil, err
		}
		return method(ctx, request)
	}}
}

func streaming[Request, Reply any](name string, method func(context.Context, *Request, func(*Reply) error) error) grpc.StreamDesc {
	return grpc.StreamDesc{StreamName: name, ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
		request := new(Request)
		if err := stream.RecvMsg(request); err != nil {
			return err
		}
		return method(stream.Context(), request, func(reply *Reply) error { return stream.SendMsg(reply) })
	}}
}
