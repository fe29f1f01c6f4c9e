# The hybrids' engines. `make engines` in the top folder runs this. It needs Go, Maven and micromamba.

EOVKIT_ENGINES ?= ../../.venv/engines
TO := $(abspath $(EOVKIT_ENGINES))
GO_INSTALL := GOBIN=$(TO)/bin CGO_ENABLED=0 go install

.PHONY: all
all: $(addprefix $(TO)/,bin/redis-server bin/mongod bin/cometbft bin/geth kafka/kafka_2.13-4.1.0.jar)

$(TO)/bin/redis-server $(TO)/bin/mongod: | $(TO)/conda/bin/mongod
	mkdir -p $(@D)
	ln -sf ../conda/bin/$(@F) $@

$(TO)/conda/bin/mongod:
	micromamba create --yes --quiet --prefix $(TO)/conda --override-channels --channel conda-forge redis-server=8 mongodb=8.0

$(TO)/bin/cometbft:
	$(GO_INSTALL) github.com/cometbft/cometbft/cmd/cometbft@v0.38.21

# The last line with Clique. One of its dependencies reaches into Go's runtime, which newer linkers refuse.
$(TO)/bin/geth:
	$(GO_INSTALL) -ldflags=-checklinkname=0 github.com/ethereum/go-ethereum/cmd/geth@v1.13.15

$(TO)/kafka/kafka_2.13-4.1.0.jar:
	mvn --quiet --batch-mode dependency:copy-dependencies -DoutputDirectory=$(TO)/kafka
