import { type Command, Option } from "commander";
import type { GitSource } from "../../api/delivery-source.ts";
import type { DeliverySpec } from "../../api/delivery-spec.ts";
import { addressOf, serverOf } from "../../delivery/source/git-address.ts";
import { UsageError } from "../../runtime/errors.ts";

export interface GitFlags {
  git?: string;
  ref?: string;
  path?: string;
  gitSecret?: string;
}

const OTHER_SOURCES = ["filename", "kustomize", "chart"];

export function addGitFlags(command: Command): Command {
  const option = (flags: string, text: string): Option => new Option(flags, text).conflicts(OTHER_SOURCES);
  return command
    .addOption(option("--git <url>", "a repository that the daemon follows, over HTTPS or SSH"))
    .addOption(option("--ref <ref>", "its branch, tag or commit (at first: the default branch)"))
    .addOption(option("--path <path>", "its chart, kustomization or files (at first: the top)"))
    .addOption(option("--git-secret <name>", "the Secret with its credentials"));
}

/** Undefined if the flags say nothing of git. */
export function readGitChange({ git, ref, path, gitSecret }: GitFlags): Partial<GitSource> | undefined {
  for (const [flag, value] of Object.entries({ git, ref, path, "git-secret": gitSecret })) {
    if (value === "") throw new UsageError(`--${flag} is empty`);
  }
  const fields = { url: git, ref, path, secretRef: gitSecret && { name: gitSecret } };
  const named = Object.entries(fields).filter(([, value]) => value !== undefined);
  return named.length > 0 ? Object.fromEntries(named) : undefined;
}

/** It keeps what is not named, but for credentials, which do not follow a URL to another server. */
export function changedGitSource(change: Partial<GitSource>, before: DeliverySpec["source"] | undefined): GitSource {
  const { secretRef, ...kept } = before?.git ?? {};
  const url = change.url ?? before?.git?.url;
  if (url === undefined) throw new UsageError("--ref, --path and --git-secret need --git URL");
  const isSameServer = serverOf(addressOf(url).url) === serverOf(before?.git?.url ?? "");
  return { ...kept, ...(isSameServer && secretRef && { secretRef }), ...change, url };
}
