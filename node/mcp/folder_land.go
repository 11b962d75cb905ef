package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/agentmesh/agentmesh/node/client"
	"github.com/agentmesh/agentmesh/node/workdir"
)

func listEdits(r *report, edits workdir.Edits) {
	list(r, edits, 100, func(edit workdir.Note) string { return fmt.Sprintf("  %s %s", edit.Text, edit.Path) })
	list(r, edits.Doubtful(), 10, func(note workdir.Note) string {
		return fmt.Sprintf("Warning: %s goes along only because of `git add`, and %s.", note.Path, note.Text)
	})
}

func listLeftOut(r *report, notes []workdir.Note) {
	list(r, notes, 20, func(note workdir.Note) string {
		return fmt.Sprintf("Left out, unless you `git add` it: %s (%s)", note.Path, note.Text)
	})
}

func listConflicts(r *report, notes []workdir.Note) {
	list(r, notes, 20, func(note workdir.Note) string {
		return fmt.Sprintf("Conflict in %s: %s", note.Path, clip(toolOfCommand.Replace(note.Text), mostQuoted/4))
	})
}

func listUpdate(r *report, update workdir.Report) {
	list(r, update.Skipped, 10, func(note workdir.Note) string { return fmt.Sprintf("Not updated: %s: %s", note.Path, note.Text) })
	list(r, update.Purged, 10, func(note workdir.Note) string { return fmt.Sprintf("Purge: %s: %s", note.Path, note.Text) })
	listLeftOut(r, update.KeptOut)
	if update.Updated > 0 {
		r.add("Files that have changed on disk: %d. Read one again before you edit it.", update.Updated)
	}
}

// unsettled ends a report with a folder's conflicts.
func (r *report) unsettled(conflicts []workdir.Note) (string, error) {
	listConflicts(r, conflicts)
	r.add("Next: settle each conflict, keeping both sides' intent, then call mesh_land.")
	return r.refusal()
}

// requireSubmitted keeps dk_merge to what the agent has submitted.
func (f *folder) requireSubmitted() error {
	if status := f.lastStatus(); len(status.Edits) > 0 && !status.Submitted && status.Landed == nil {
		return errors.New("not_ready: the folder has edits that were not submitted: call dk_submit, or mesh_land to land them all")
	}
	return nil
}

func (f *folder) land(ctx context.Context, message string) (string, error) {
	// The folder keeps a message until its edits have landed.
	message = cmp.Or(message, f.setIntent(""))
	var landed workdir.Landed
	var sent workdir.Edits
	err := f.with(ctx, workdir.Find, func(opened *workdir.Folder) (err error) {
		landed, err = opened.Land(ctx, f.Client, workdir.Landing{Message: message, Sending: func(edits workdir.Edits) { sent = edits }})
		return err
	})
	_ = f.share(ctx) // the overlaps have changed; the next tool says what is wrong
	var r report
	if earlier := landed.Earlier; earlier != nil {
		r.add("An earlier call had landed as %s, commit %s.", earlier.Version, earlier.Commit)
	}
	if landed.Result.GetLanded() != nil {
		r.addLanded(landed.Result)
		listEdits(&r, sent)
	}
	if landed.Withdrawn.GetState() == client.HeldWithdrawn {
		r.add("The change that was held for a grant is withdrawn, since the folder no longer has it.")
	}
	listLeftOut(&r, landed.LeftOut)
	listUpdate(&r, landed.Report)
	if open, is := errors.AsType[*workdir.Unsettled](err); is {
		return r.unsettled(open.Conflicts)
	}
	if err != nil {
		_, err = describeLanding(nil, err)
		return "", fmt.Errorf("%s%w", r.String(), err)
	}
	if landed.Result == nil && landed.Earlier == nil {
		r.add("Nothing to land: no file differs from %s.", landed.Version)
	}
	r.add("The folder is at %s.", landed.Version)
	return r.String(), nil
}

func (f *folder) sync(ctx context.Context) (string, error) {
	var update workdir.Report
	err := f.with(ctx, workdir.Find, func(opened *workdir.Folder) (err error) {
		update, err = opened.Sync(ctx, f.Client)
		return err
	})
	var r report
	if open, is := errors.AsType[*workdir.Unsettled](err); is {
		return r.unsettled(open.Conflicts)
	} else if err != nil {
		return "", err
	}
	if update.Landed != nil {
		r.add("An earlier call had landed as %s.", update.Landed.Version)
	}
	r.addHeld(update.Held)
	r.add("The folder is at %s, with your edits.", update.Version)
	if listUpdate(&r, update); len(update.Conflicts) > 0 {
		return r.unsettled(update.Conflicts)
	}
	return r.String(), f.share(ctx)
}

// resolve keeps files as they are on disk, or takes their proposals. There, any other choice is an edit.
func (f *folder) resolve(ctx context.Context, in resolveInput) (string, error) {
	settled, settle := f.dir, (*workdir.Folder).Resolve
	how := strings.ToLower(in.Resolution)
	if in.Conflict != nil && how != "proceed" {
		path, _, _ := strings.Cut(f.relative(*in.Conflict), "::")
		settled = filepath.Join(f.dir, path)
	}
	switch {
	case how == "manual" && in.Content == nil:
		settle = (*workdir.Folder).TakeProposals
	case how != "proceed" && (how != "keep_yours" || in.Conflict == nil):
		return "", errors.New("in a work folder, make the file as it should be. Then call mesh_land, or if the conflict has no markers, dk_resolve with keep_yours and the path as conflict_id")
	}
	err := f.with(ctx, workdir.Glance, func(opened *workdir.Folder) error { return settle(opened, ctx, f.Client, settled) })
	if _, some := errors.AsType[*workdir.Unsettled](err); some {
		err = nil // all that are left are listed below
	}
	if err == nil {
		err = f.share(ctx)
	}
	if err != nil {
		return "", err
	}
	if left := f.lastStatus().Conflicts; len(left) > 0 {
		return new(report).unsettled(left)
	}
	return "No conflict is left. Next: mesh_land.", nil
}
