module eovkit/tests/go_x509

// The release that Fabric v3.1.5 names. It chooses the GODEBUG defaults.
go 1.26
