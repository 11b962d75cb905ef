package main

import (
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/node/client"

	agentmeshv1 "github.com/agentmesh/agentmesh/node/api/agentmesh/v1"
)

func newDashboardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dashboard [ADDRESS]",
		Short: "Print a link that signs in to the node's dashboard",
		Long: "Print a link that signs a browser in to the node's dashboard. It works once, within five minutes.\n" +
			"The browser gets the rights of admin.token, or of the token in $AGENTMESH_TOKEN.\n" +
			"With the ADDRESS of a page on any node's dashboard, the link opens that page.",
		Example: `  xdg-open "$(agentmesh dashboard)"`,
		Args:    cobra.MaximumNArgs(1),
		RunE: withClient(client.AdminToken, func(cmd *cobra.Command, args []string, c *client.Client) error {
			page, err := pageOf(strings.Join(args, ""))
			if err != nil {
				return err
			}
			reply, err := c.Activity().CreateDashboardLink(cmd.Context(), &agentmeshv1.CreateDashboardLinkRequest{})
			if err != nil {
				return err
			}
			link, err := reachableLink(reply.Url, cmd.Flag("addr").Value.String())
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), link+page)
			return err
		}),
	}
}

// reachableLink gives a host to the link of a node that listens on every
// interface: the one that this command reached it by.
func reachableLink(given, addr string) (string, error) {
	link, err := url.Parse(given)
	if err != nil {
		return "", fmt.Errorf("the node's link is not an address: %w", err)
	}
	if net.ParseIP(link.Hostname()).IsUnspecified() {
		host, _, err := net.SplitHostPort(strings.TrimPrefix(strings.TrimPrefix(addr, "https://"), "http://"))
		if err != nil || host == "" {
			host = "localhost"
		}
		link.Host = net.JoinHostPort(host, link.Port())
	}
	return link.String(), nil
}

// pageOf takes only the part of an address that names a page, so that a ticket never goes to the host that it names.
func pageOf(address string) (string, error) {
	if address == "" {
		return "", nil
	}
	_, fragment, _ := strings.Cut(strings.TrimSpace(address), "#")
	fields, err := url.ParseQuery(fragment)
	if err != nil || !fields.Has("page") {
		return "", fmt.Errorf("%.200q names no page of a dashboard: copy the whole address, with its #page=, and put it in quotes", address)
	}
	fields.Del("ticket")
	return "&" + fields.Encode(), nil
}
