package main

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/hyperledger/fabric-x-committer/service/vc"
	"github.com/hyperledger/fabric-x-committer/utils/connection"
	"github.com/hyperledger/fabric-x-committer/utils/retry"
	"github.com/yugabyte/pgx/v5"
)

// A database is the adapter's own way to Fabric-X's tables: to set a case's first state, and to read its last.
type database struct {
	config         *vc.DatabaseConfig
	server, tables *pgx.Conn
}

// A record is a row of a namespace's table.
type record struct {
	Key, Value []byte
	Version    uint64
}

func createDatabase(url string) *database {
	ctx, settings := context.Background(), checked(pgx.ParseConfig(url))
	server := checked(pgx.ConnectConfig(ctx, settings))
	settings.Database = "eovkit_" + strings.ToLower(rand.Text())
	checked(server.Exec(ctx, "CREATE DATABASE "+settings.Database))
	return &database{
		config: &vc.DatabaseConfig{
			Endpoints:      []*connection.Endpoint{{Host: settings.Host, Port: int(settings.Port)}},
			Username:       settings.User,
			Password:       settings.Password,
			Database:       settings.Database,
			MaxConnections: 2 * workers,
			// By default an error of the database is tried again for minutes, and would pass for a hang.
			Retry: &retry.Profile{MaxElapsedTime: 2 * time.Second},
		},
		server: server,
		tables: checked(pgx.ConnectConfig(ctx, settings)),
	}
}

func (d *database) drop() {
	checked(d.server.Exec(context.Background(), "DROP DATABASE "+d.config.Database+" WITH (FORCE)"))
}

func (d *database) clear(table string) {
	checked(d.tables.Exec(context.Background(), "DELETE FROM "+table))
}

func (d *database) insert(table string, records []record) {
	source := pgx.CopyFromSlice(len(records), func(i int) ([]any, error) {
		return []any{records[i].Key, records[i].Value, records[i].Version}, nil
	})
	checked(d.tables.CopyFrom(context.Background(), pgx.Identifier{table}, []string{"key", "value", "version"}, source))
}

func (d *database) records(table string) []record {
	rows := checked(d.tables.Query(context.Background(), "SELECT key, value, version FROM "+table))
	return checked(pgx.CollectRows(rows, pgx.RowToStructByPos[record]))
}
