module from-docs

go 1.23
