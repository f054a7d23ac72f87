import { execFile } from "node:child_process";
import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { MAX_SOURCE_BYTES } from "../../delivery/revision/objects.ts";
import { codeOf, messageOf, UsageError } from "../../runtime/errors.ts";
import { MIB, unreadable } from "../input.ts";
import { type TextFile, textOf } from "../manifest-files.ts";
import { note } from "../terminal.ts";

const BUILDERS = [
  ["kustomize", "build"],
  ["kubectl", "kustomize"],
] as const;
const MAX_QUOTED_CHARS = 2000;

/** What the user's own kustomize makes of a directory. */
export async function kustomized(directory: string): Promise<TextFile> {
  if (directory === "") throw new UsageError("--kustomize is empty; give it a directory");
  const found = await stat(directory).catch((error: unknown) => {
    throw unreadable(directory, error);
  });
  if (!found.isDirectory()) throw new UsageError(`--kustomize takes a directory, and ${directory} is a file`);

  for (const [program, verb] of BUILDERS) {
    const path = `the output of ${program} ${verb} ${directory}`;
    // An absolute path cannot be taken for a flag or a repository.
    const built = await promisify(execFile)(program, [verb, resolve(directory)], {
      encoding: "buffer",
      maxBuffer: MAX_SOURCE_BYTES,
    }).catch((error: Error & { stderr?: Buffer }) => {
      if (codeOf(error) === "ENOENT") return undefined;
      if (codeOf(error) === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") {
        throw new UsageError(`${path} is over the limit of ${MAX_SOURCE_BYTES / MIB} MiB`);
      }
      const said = linesOf(error.stderr)
        .join(" ")
        .replace(/^error: /i, "");
      throw new UsageError(`${program} cannot build ${directory}: ${said || messageOf(error)}`);
    });
    if (!built) continue;
    note(...linesOf(built.stderr));
    return { path, text: textOf(built.stdout, path) };
  }
  throw new UsageError("--kustomize needs kustomize or kubectl on the PATH; install one, or pipe its output to -f -");
}

function linesOf(said: Buffer | undefined): string[] {
  return (said?.toString() ?? "").slice(-MAX_QUOTED_CHARS).split(/\r?\n/).filter(Boolean);
}
