/** Running another program, such as git or Helm, on input that we cannot trust to be small or to end. */
import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { delimiter, isAbsolute, join } from "node:path";
import pLimit from "p-limit";
import { withClosedDirectory } from "./program-directory.ts";
import { isNeeded, isTooOld, NEEDS, type NeededProgram, versionIn } from "./program-needs.ts";
import {
  DEFAULT_LIMITS,
  MIB,
  type ProgramLimits,
  ProgramMissing,
  type ProgramOptions,
  type RunOptions,
  supervise,
} from "./program-process.ts";
import { afterTurn } from "./turn.ts";

export {
  ProgramError,
  ProgramFailed,
  type ProgramLimits,
  ProgramMissing,
  type ProgramOptions,
  ProgramOverLimit,
} from "./program-process.ts";
export { DEFAULT_LIMITS, withClosedDirectory };

export const MAX_PROGRAMS_AT_ONCE = 4;
const PROBE_TIMEOUT_MS = 30_000;

interface Restraints {
  prlimit: string;
  setpriv: string;
}

/** Where PATH has it. A relative entry would name the working directory, which holds what others wrote. */
export async function findProgram(name: string): Promise<string | undefined> {
  for (const folder of (process.env.PATH ?? "").split(delimiter).filter(isAbsolute)) {
    const path = join(folder, name);
    const runs = await access(path, constants.X_OK).then(
      async () => (await stat(path)).isFile(),
      () => false,
    );
    if (runs) return path;
  }
  return undefined;
}

const inTurn = pLimit(MAX_PROGRAMS_AT_ONCE);

/** What it wrote to stdout. Throws a ProgramError or the signal's reason, and only once the program has ended. */
export async function runProgram(name: string, args: readonly string[], options: ProgramOptions): Promise<Buffer> {
  // One that is too old may ignore the very settings that make it safe. Any other trouble will show in the run itself.
  if (isNeeded(name)) {
    await versionOf(name).catch((error: unknown) => {
      if (error instanceof ProgramMissing) throw error;
    });
  }
  const path = await pathOf(name);
  const run = (): Promise<Buffer> => runRestrained(name, [path, ...args], options);
  return options.outOfTurn ? run() : afterTurn(inTurn, options.signal, run);
}

/** What each program said of itself, with the stamp of the file that said it. */
const versions = new Map<string, { stamp: string; version: string | undefined }>();

/** Throws ProgramMissing for one that is too old. A program is asked again only once its file has changed. */
export async function versionOf(name: NeededProgram): Promise<{ path: string; version: string | undefined }> {
  const path = await pathOf(name);
  const { ino, ctimeMs } = await stat(path);
  const stamp = `${path} ${ino} ${ctimeMs}`;
  let known = versions.get(name);
  if (known?.stamp !== stamp) {
    const said = await withClosedDirectory((directory) =>
      runRestrained(name, [path, ...NEEDS[name].versionArgs], { ...briefly(directory), withStderr: true }),
    );
    known = { stamp, version: versionIn(said.toString()) };
    versions.set(name, known);
  }
  const { version } = known;
  if (version && isTooOld(name, version)) throw new ProgramMissing(name, { version, oldest: NEEDS[name].oldest });
  return { path, version };
}

async function pathOf(name: string): Promise<string> {
  const path = await findProgram(name);
  if (!path) throw new ProgramMissing(name);
  return path;
}

/**
 * The kernel holds it to these while this process is busy or dead. RLIMIT_DATA counts reserved stacks and lets one
 * huge Go allocation through, so it only backs up the watch on resident memory.
 */
async function runRestrained(name: string, command: string[], options: RunOptions): Promise<Buffer> {
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  const tools = await restraints();
  const before = tools ? restraining(tools, limits) : [];
  return supervise(name, [...before, ...command], limits, options);
}

function restraining({ prlimit, setpriv }: Restraints, { memoryBytes }: ProgramLimits): string[] {
  return [prlimit, `--data=${memoryBytes + 256 * MIB}`, "--core=0", "--", setpriv, "--pdeathsig=KILL", "--"];
}

export async function isRestrained(): Promise<boolean> {
  return (await restraints()) !== undefined;
}

let provenRestraints: Restraints | undefined;

/** They are tried first: BusyBox's setpriv lacks the option, and a filter of system calls may refuse util-linux's. */
async function restraints(): Promise<Restraints | undefined> {
  if (provenRestraints) return provenRestraints;
  const [prlimit, setpriv] = await Promise.all([findProgram("prlimit"), findProgram("setpriv")]);
  if (!prlimit || !setpriv) return undefined;
  const command = [...restraining({ prlimit, setpriv }, DEFAULT_LIMITS), prlimit, "--version"];
  try {
    await supervise("setpriv", command, DEFAULT_LIMITS, briefly("/"));
  } catch {
    return undefined;
  }
  provenRestraints = { prlimit, setpriv };
  return provenRestraints;
}

function briefly(directory: string): ProgramOptions {
  return { directory, limits: { timeMs: PROBE_TIMEOUT_MS }, signal: new AbortController().signal };
}
