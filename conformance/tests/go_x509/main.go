// Says what Go's standard library makes of certificates and revocation lists. JSON lines go in and come out.
package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"os"
	"time"
)

// A question has either a certificate or a list, whose issuer is then the first root.
type question struct {
	Roots, Intermediates [][]byte
	Certificate, List    []byte
}

type facts = map[string]any

func parse(text []byte) *x509.Certificate {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil
	}
	certificate, _ := x509.ParseCertificate(block.Bytes)
	return certificate
}

func pool(texts [][]byte) *x509.CertPool {
	authorities := x509.NewCertPool()
	for _, text := range texts {
		if certificate := parse(text); certificate != nil && certificate.IsCA {
			authorities.AddCert(certificate)
		}
	}
	return authorities
}

func aboutCertificate(asked question) facts {
	certificate := parse(asked.Certificate)
	if certificate == nil {
		return nil
	}
	chains, _ := certificate.Verify(x509.VerifyOptions{
		Roots:         pool(asked.Roots),
		Intermediates: pool(asked.Intermediates),
		CurrentTime:   certificate.NotBefore.Add(time.Second),
	})
	return facts{
		"serial":   certificate.SerialNumber.Text(16),
		"names":    append([]string{certificate.Subject.CommonName}, certificate.Subject.OrganizationalUnit...),
		"validity": []int64{certificate.NotBefore.Unix(), certificate.NotAfter.Unix()},
		"is_ca":    certificate.IsCA,
		"chains":   len(chains),
	}
}

func aboutList(asked question) facts {
	list, err := x509.ParseCRL(asked.List)
	if err != nil {
		return nil
	}
	serials := map[string]bool{}
	for _, entry := range list.TBSCertList.RevokedCertificates {
		serials[entry.SerialNumber.Text(16)] = true
	}
	return facts{"serials": serials, "signed": parse(asked.Roots[0]).CheckCRLSignature(list) == nil}
}

func main() {
	questions, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var asked question
		if err := questions.Decode(&asked); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		about := aboutCertificate
		if asked.List != nil {
			about = aboutList
		}
		if err := answers.Encode(about(asked)); err != nil {
			log.Fatal(err)
		}
	}
}
