package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/agentmesh/agentmesh/internal/atomicfile"
	"github.com/agentmesh/agentmesh/semantic/merge"
)

const maxMergeFileSize = 128 << 20

func newMergeFileCommand() *cobra.Command {
	var strict bool
	var path, output string
	cmd := &cobra.Command{
		Use:   "merge-file [--strict] --path NAME BASE OURS THEIRS",
		Short: "Merge two versions of one file, without a node",
		Long: `Merges the changes from BASE to OURS and from BASE to THEIRS, and prints the result.
Conflicts get git's markers, are listed on stderr, and make the exit code 1.
An empty BASE means that both sides added the file.`,
		Example: `  agentmesh merge-file --path shop/price.go base.go ours.go theirs.go
  git config merge.agentmesh.driver 'agentmesh merge-file --path %P --output %A %O %A %B'`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 3 {
				return fmt.Errorf("merge-file takes three files, BASE OURS THEIRS, and was given %d", len(args))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			// Nothing here watches the context, and nothing needs undoing: a signal may end the process.
			signal.Reset(os.Interrupt, syscall.SIGTERM)
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			var texts [3][]byte
			for i, file := range args {
				var err error
				if texts[i], err = readVersion(file); err != nil {
					return err
				}
			}
			if len(texts[0]) == 0 && len(texts[1]) > 0 && len(texts[2]) > 0 {
				texts[0] = nil // this is how git passes a file that both sides added
			}
			name := filepath.ToSlash(cmp.Or(path, args[1]))
			result := merge.Files(name, texts[0], texts[1], texts[2], merge.Options{WithinSymbols: !strict})
			if err := writeMerged(cmd.OutOrStdout(), output, result.Markers("ours", "theirs")); err != nil {
				return err
			}
			for _, c := range result.Conflicts {
				fmt.Fprintf(cmd.ErrOrStderr(), "conflict in %s: %s: %s\n", name, c.Symbol, c.Reason)
			}
			if !result.Clean() {
				return errRefused
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "two different edits to one symbol conflict, even on separate lines")
	cmd.Flags().StringVar(&path, "path", "", "the file's name in the project, which selects the language (default: OURS)")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the result to this file, which may be OURS, instead of printing it")
	return cmd
}

// readVersion also reads pipes, such as <(git show HEAD:file).
func readVersion(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var text bytes.Buffer
	if _, err := text.ReadFrom(io.LimitReader(file, maxMergeFileSize+1)); err != nil {
		return nil, err
	}
	if text.Len() > maxMergeFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB: merge it with `git merge-file`", name, maxMergeFileSize>>20)
	}
	return text.Bytes(), nil
}

// writeMerged replaces the output in one step, as it is often the only copy of one side.
func writeMerged(stdout io.Writer, output string, text []byte) error {
	if output == "" {
		_, err := stdout.Write(text)
		return err
	}
	if info, err := os.Lstat(output); err == nil && !info.Mode().IsRegular() {
		return os.WriteFile(output, text, 0o644)
	}
	if err := atomicfile.Rewrite(output, text); err != nil {
		return fmt.Errorf("cannot write %s: %w", output, err)
	}
	return nil
}
