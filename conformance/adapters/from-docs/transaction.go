package main

const lifecycle = "_lifecycle"

var configKey = name{"", "config"}

type read struct {
	name
	Version *version
}

type result struct {
	Key     string
	Version version
}

type scan struct {
	Namespace, Start, End string
	Exhausted             bool
	Results               []result
}

type transaction struct {
	ID, Contract, Flaw string
	Endorsers          []string
	Reads              []read
	Ranges             []scan
	Writes, Policies   []row
}

func (r scan) contains(key name) bool {
	beforeEnd := r.End == "" || key.Key < r.End || key.Key == r.End && !r.Exhausted
	return key.Namespace == r.Namespace && r.Start <= key.Key && beforeEnd
}

// written lists the keys whose value or policy the transaction sets.
func (t transaction) written() (keys []name) {
	for _, rows := range [][]row{t.Writes, t.Policies} {
		for _, write := range rows {
			keys = append(keys, write.name)
		}
	}
	return keys
}

// contracts lists the namespaces whose policies apply.
func (t transaction) contracts() []string {
	names := []string{t.Contract}
	for _, key := range t.written() {
		names = append(names, key.Namespace)
	}
	return nameSet(names)
}
