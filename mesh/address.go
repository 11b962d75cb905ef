package mesh

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"

	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
)

// dialAddress turns HOST:PORT into libp2p's form. A host name is looked up at each dial.
func dialAddress(hostPort string) (ma.Multiaddr, error) {
	host, port, err := net.SplitHostPort(hostPort)
	if err != nil || host == "" || strings.ContainsAny(hostPort, "/ ") {
		return nil, fmt.Errorf("%q is not an address of the form HOST:PORT", hostPort)
	}
	family := "dns"
	if ip, err := netip.ParseAddr(host); err == nil {
		if ip.IsUnspecified() {
			return nil, fmt.Errorf("%q names no machine, so other nodes cannot dial it", hostPort)
		}
		family = "ip6"
		if ip.Is4() {
			family = "ip4"
		}
	}
	addr, err := ma.NewMultiaddr("/" + family + "/" + host + "/tcp/" + port)
	if err != nil {
		return nil, fmt.Errorf("%q is not an address of the form HOST:PORT: %w", hostPort, err)
	}
	return addr, nil
}

// listen binds the host to config.Listen and returns the address it got.
func (h *Host) listen(config Config) (*net.TCPAddr, error) {
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	want, err := net.ResolveTCPAddr("tcp", config.Listen)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for nodes on %q: %w", config.Listen, err)
	}
	// Every interface must be asked for by name.
	if want.IP == nil {
		want.IP = net.IPv4(127, 0, 0, 1)
	}
	if want.Port != 0 || config.PortFile == "" {
		return h.bind(want)
	}

	// A missing or unreadable file, or a port that was taken meanwhile, only means a new port.
	text, _ := os.ReadFile(config.PortFile)
	if port, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 16); err == nil && port != 0 {
		if bound, err := h.bind(&net.TCPAddr{IP: want.IP, Port: int(port)}); err == nil {
			return bound, nil
		}
	}
	bound, err := h.bind(want)
	if err != nil {
		return nil, err
	}
	return bound, atomicfile.Write(config.PortFile, fmt.Appendln(nil, bound.Port), 0o600)
}

func (h *Host) bind(want *net.TCPAddr) (*net.TCPAddr, error) {
	addr, err := manet.FromNetAddr(want)
	if err != nil {
		return nil, err
	}
	if err := h.p2p.Network().Listen(addr); err != nil {
		// libp2p flattens the cause into text.
		if strings.Contains(err.Error(), syscall.EADDRINUSE.Error()) {
			return nil, fmt.Errorf("cannot listen for nodes on %s: %w; stop what holds the port, or choose another with --p2p", want, syscall.EADDRINUSE)
		}
		return nil, fmt.Errorf("cannot listen for nodes on %s: %w", want, err)
	}
	bound, err := manet.ToNetAddr(h.p2p.Network().ListenAddresses()[0])
	if err != nil {
		return nil, err
	}
	return bound.(*net.TCPAddr), nil
}

// advertised returns the HOST:PORT that other nodes should dial.
func advertised(configured string, bound *net.TCPAddr) (string, error) {
	port := strconv.Itoa(bound.Port)
	if configured != "" {
		if _, err := dialAddress(configured); err != nil {
			return "", fmt.Errorf("address to advertise: %w", err)
		}
		if host, found := strings.CutSuffix(configured, ":0"); found {
			return host + ":" + port, nil
		}
		return configured, nil
	}
	if !bound.IP.IsUnspecified() {
		return bound.String(), nil
	}
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return "", err
	}
	for _, addr := range addrs {
		own, ok := addr.(*net.IPNet)
		if ok && own.IP.IsGlobalUnicast() && (own.IP.To4() == nil) == (bound.IP.To4() == nil) {
			return net.JoinHostPort(own.IP.String(), port), nil
		}
	}
	return "", errors.New("cannot tell which address other nodes should dial; name it with --advertise")
}
