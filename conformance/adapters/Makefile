# Every folder with a go.mod is an adapter. `make` tests those of real systems, and `make fabric` tests one.

EOVKIT ?= ../../.venv/bin/eovkit
# More options for `eovkit conform`, such as --cases 2000.
OPTIONS ?=

ADAPTERS := $(patsubst %/go.mod,%,$(wildcard */go.mod))
PROGRAMS := $(ADAPTERS:%=bin/%)

# The programs are phony too, since Go knows best what is out of date.
.PHONY: conform build lint clean $(ADAPTERS) $(PROGRAMS)

conform: $(filter-out from-docs,$(ADAPTERS))

build: $(PROGRAMS)

$(ADAPTERS): %: bin/%
	$(EOVKIT) conform --adapter $< $(addprefix --known ,$(wildcard $@/known.toml)) --out eovkit-failures/$@ $(OPTIONS)

$(PROGRAMS): bin/%:
	go build -C $* -o ../$@ .

lint:
	unformatted=$$(gofmt -l $(ADAPTERS)) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	for adapter in $(ADAPTERS); do go vet -C $$adapter ./... || exit 1; done

clean:
	rm -rf bin eovkit-failures
