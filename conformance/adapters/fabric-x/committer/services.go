package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hyperledger/fabric-x-committer/api/servicepb"
	"github.com/hyperledger/fabric-x-committer/service/coordinator"
	"github.com/hyperledger/fabric-x-committer/service/vc"
	"github.com/hyperledger/fabric-x-committer/utils/connection"
	"github.com/hyperledger/fabric-x-committer/utils/serve"
	"github.com/hyperledger/fabric-x-common/api/committerpb"
	"google.golang.org/grpc"
)

// workers is the size of each pool in the coordinator and in a validator-committer.
const workers = 3

// waitingLimit is how many transactions the graph holds. It has an edge for each pair that writes one key, so its
// default of 100,000 makes cases with thousands of those slow.
const waitingLimit = 500

// services are a coordinator, two validator-committers and a verifier, which talk by gRPC on loopback.
type services struct {
	servicepb.CoordinatorClient
	stop    context.CancelFunc
	stream  servicepb.Coordinator_BlockProcessingClient
	pending sync.Map // From a position to its verdict.
}

// A verdict is the status that Fabric-X gives a transaction, sooner or later.
type verdict struct {
	known  chan struct{}
	status committerpb.Status
}

func (v *verdict) await() committerpb.Status {
	<-v.known
	return v.status
}

func startServices(database *vc.DatabaseConfig) *services {
	ctx, stop := context.WithCancel(context.Background())
	validatorCommitter := func() *connection.Endpoint {
		service := vc.NewValidatorCommitterService(ctx, &vc.Config{
			Database: database,
			ResourceLimits: &vc.ResourceLimitsConfig{
				MaxWorkersForPreparer:             workers,
				MaxWorkersForValidator:            workers,
				MaxWorkersForCommitter:            workers,
				MinTransactionBatchSize:           vc.DefaultMinTransactionBatchSize,
				TimeoutForMinTransactionBatchSize: vc.DefaultTimeoutForMinBatchSize,
			},
		})
		run(ctx, service)
		return listen(ctx, &servicepb.ValidationAndCommitService_ServiceDesc, service)
	}
	service := coordinator.NewCoordinatorService(&coordinator.Config{
		Verifier: connection.MultiClientConfig{
			Endpoints: []*connection.Endpoint{listen(ctx, &servicepb.Verifier_ServiceDesc, verifier{})},
		},
		ValidatorCommitter: connection.MultiClientConfig{
			Endpoints: []*connection.Endpoint{validatorCommitter(), validatorCommitter()},
		},
		DependencyGraph: &coordinator.DependencyGraphConfig{
			NumOfLocalDepConstructors: workers,
			WaitingTxsLimit:           waitingLimit,
		},
		ChannelBufferSizePerGoroutine: coordinator.DefaultChannelBufferSizePerGoroutine,
	})
	run(ctx, service)
	endpoint := listen(ctx, &servicepb.Coordinator_ServiceDesc, service)
	client := checked(connection.NewSingleConnection(&connection.ClientConfig{Endpoint: endpoint}))
	context.AfterFunc(ctx, func() { client.Close() })

	s := &services{CoordinatorClient: servicepb.NewCoordinatorClient(client), stop: stop}
	s.stream = checked(s.BlockProcessing(ctx))
	go mustLast(ctx, s.receive)
	return s
}

func run(ctx context.Context, service serve.Service) {
	go mustLast(ctx, func() error { return service.Run(ctx) })
	service.WaitForReady(ctx)
}

func listen(ctx context.Context, description *grpc.ServiceDesc, service any) *connection.Endpoint {
	listener := checked(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.MaxRecvMsgSize(connection.MaxMsgSize))
	server.RegisterService(description, service)
	go mustLast(ctx, func() error { return server.Serve(listener) })
	context.AfterFunc(ctx, server.Stop)
	address := listener.Addr().(*net.TCPAddr)
	return &connection.Endpoint{Host: address.IP.String(), Port: address.Port}
}

// mustLast runs something that may end only when the services are stopped.
func mustLast(ctx context.Context, task func() error) {
	if err := task(); ctx.Err() == nil {
		log.Fatal("a service has stopped: ", err)
	}
}

// submit sends a block, and does not wait for its verdicts.
func (s *services) submit(block []*servicepb.TxWithRef) (verdicts []*verdict) {
	for _, tx := range block {
		v := &verdict{known: make(chan struct{})}
		s.pending.Store(positionOf(tx.Ref), v)
		verdicts = append(verdicts, v)
	}
	must(s.stream.Send(&servicepb.CoordinatorBatch{Txs: block}))
	return verdicts
}

func (s *services) receive() error {
	for {
		batch, err := s.stream.Recv()
		if err != nil {
			return err
		}
		for _, one := range batch.Status {
			waiting, ok := s.pending.LoadAndDelete(positionOf(one.Ref))
			if !ok {
				return fmt.Errorf("no transaction waits for the status %v", one)
			}
			v := waiting.(*verdict)
			v.status = one.Status
			close(v.known)
		}
	}
}

func positionOf(ref *committerpb.TxRef) position {
	return position{ref.BlockNum, uint64(ref.TxNum)}
}

// A verifier accepts every transaction, since these profiles have no signatures. Like the real one it keeps neither
// their order nor their batches. Its pauses let later transactions overtake, if the dependency graph allows it.
type verifier struct {
	servicepb.UnimplementedVerifierServer
}

func (verifier) StartStream(stream servicepb.Verifier_StartStreamServer) error {
	var sending sync.Mutex
	for {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		var accepted []*committerpb.TxStatus
		for _, index := range rand.Perm(len(batch.Requests)) {
			ref := batch.Requests[index].Ref
			accepted = append(accepted, &committerpb.TxStatus{Ref: ref, Status: committerpb.Status_COMMITTED})
		}
		for part := range slices.Chunk(accepted, 1+rand.N(len(accepted))) {
			time.AfterFunc(rand.N(2*time.Millisecond), func() {
				sending.Lock()
				defer sending.Unlock()
				_ = stream.Send(&committerpb.TxStatusBatch{Status: part}) // Recv reports a broken stream.
			})
		}
	}
}
