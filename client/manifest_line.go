package client

import (
	"crypto"
	_ "crypto/md5"  // for crypto.MD5
	_ "crypto/sha1" // for crypto.SHA1
	_ "crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// listAlgorithms differ in length, which is all that a line without a tag tells of its own.
var listAlgorithms = []crypto.Hash{crypto.MD5, crypto.SHA1, crypto.SHA224, crypto.SHA256, crypto.SHA384, crypto.SHA512}

const listAlgorithmNames = "MD5, SHA-1, SHA-224, SHA-256, SHA-384 or SHA-512"

var (
	// Only these are escaped by sha256sum, and in a bag's manifest.
	sumEscaper   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	sumUnescaper = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
	bagEscaper   = strings.NewReplacer("%", "%25", "\n", "%0A", "\r", "%0D")
	bagUnescaper = strings.NewReplacer("%25", "%", "%0A", "\n", "%0a", "\n", "%0D", "\r", "%0d", "\r")
	// Most programs that write bags leave a percent sign as it is.
	laxBagUnescaper = strings.NewReplacer("%0A", "\n", "%0D", "\r")

	algorithmSpelling = strings.NewReplacer("SHA2-", "SHA", "-", "")

	errNotAListLine = errors.New("is neither `CHECKSUM  NAME` nor `ALGORITHM (NAME) = CHECKSUM`")
)

// checksum is what a list says of one file.
type checksum struct {
	algorithm crypto.Hash
	// sum holds raw bytes.
	sum string
}

// algorithmNamed knows the spellings of coreutils, BSD, OpenSSL and BagIt.
func algorithmNamed(name string) (crypto.Hash, bool) {
	plain := func(name string) string { return algorithmSpelling.Replace(strings.ToUpper(name)) }
	i := slices.IndexFunc(listAlgorithms, func(h crypto.Hash) bool { return plain(h.String()) == plain(name) })
	return listAlgorithms[max(i, 0)], i >= 0
}

func parseChecksum(digits string) (checksum, error) {
	if digits == "" || strings.Trim(digits, "0123456789abcdefABCDEF") != "" {
		return checksum{}, errNotAListLine
	}
	for _, algorithm := range listAlgorithms {
		if len(digits) == 2*algorithm.Size() {
			sum, err := hex.DecodeString(digits)
			return checksum{algorithm, string(sum)}, err
		}
	}
	return checksum{}, fmt.Errorf("has a checksum of %d digits, which is not the length of %s", len(digits), listAlgorithmNames)
}

// parseListLine reads one line. The name is empty if the line has only a checksum.
func parseListLine(line string) (name string, c checksum, err error) {
	line, escaped := strings.CutPrefix(strings.TrimLeft(line, " \t"), `\`)
	digits, rest := line, ""
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		digits, rest = line[:end], line[end+1:]
	}
	if c, err = parseChecksum(digits); errors.Is(err, errNotAListLine) {
		name, c, err = parseTaggedLine(line)
	} else if name = rest; strings.HasPrefix(rest, " ") || strings.HasPrefix(rest, "*") {
		name = rest[1:]
	}
	if escaped {
		name = sumUnescaper.Replace(name)
	}
	return name, c, err
}

func parseTaggedLine(line string) (name string, c checksum, err error) {
	open, end := strings.IndexByte(line, '('), strings.LastIndexByte(line, ')')
	digits, assigned := strings.CutPrefix(strings.TrimSpace(line[end+1:]), "=")
	if open < 0 || end < open || !assigned {
		return "", c, errNotAListLine
	}
	tag := strings.TrimSpace(line[:open])
	algorithm, known := algorithmNamed(tag)
	if !known {
		return "", c, fmt.Errorf("uses %.20q, not %s", tag, listAlgorithmNames)
	}
	if c, err = parseChecksum(strings.TrimSpace(digits)); err == nil && c.algorithm != algorithm {
		err = fmt.Errorf("has a checksum whose length is not that of %s", algorithm)
	}
	return line[open+1 : end], c, err
}

// sumLine is what sha256sum prints for a file.
func sumLine(sum Hash, rel Path) string {
	if rel == "-" {
		rel = "./-" // sha256sum would read its standard input.
	}
	name, mark := sumEscaper.Replace(string(rel)), ""
	if name != string(rel) {
		mark = `\`
	}
	return mark + sum.String() + "  " + name + "\n"
}

// bagLine is a file's line in a bag's manifest.
func bagLine(sum Hash, rel Path) string {
	return sum.String() + "  " + bagEscaper.Replace(string(rel)) + "\n"
}
