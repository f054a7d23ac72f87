import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { Child, run, stdoutOf } from "../../src/playground/child.ts";
import { eventually } from "../support/eventually.ts";
import { CHECKOUT, executable } from "../support/executable.ts";
import { scratchDir } from "../support/scratch.ts";

export const UNIT = "clustercontroller.service";
const PACKAGE = "usr/local/lib/node_modules/clustercontroller";

export type Machine = Awaited<ReturnType<typeof bootMachine>>;

/** A machine with a systemd of its own, where the package and its unit are installed as the manual says. */
export async function bootMachine(name: string) {
  const dir = scratchDir(name);
  install(join(dir, "files"));
  mkdirSync(join(dir, "shared"));
  const cgroup = mkdtempSync(join(await ownCgroup(), "clustercontroller-systemd-"));
  const command = [join(CHECKOUT, "hack/nodes/systemd.sh"), dir, cgroup];
  const child = new Child(`the systemd of ${name}`, command, { logFile: join(dir, "boot.log") });

  let init = "";
  const inside = (args: string[]) => ["nsenter", `--target=${init}`, "--mount", "--pid", "--cgroup", ...args];
  const close = async () => {
    await child.stop("SIGKILL");
    // A cgroup can be removed only once it is empty, so this also waits for the last process to end.
    await eventually(() => stdoutOf(["find", cgroup, "-depth", "-type", "d", "-delete"]));
  };
  const hasBooted = async () => {
    init = (await run(["pgrep", "--parent", String(child.pid), "--exact", "systemd"])).stdout.trim();
    return init !== "" && (await run(inside(["systemctl", "is-active", "systemd-journald"]))).code === 0;
  };
  await child.until(hasBooted, new AbortController().signal).catch(async (error) => {
    await close();
    throw error;
  });

  const path = (absolute: string) => `/proc/${init}/root${absolute}`;
  return {
    /** The directory that the machine sees as /run/shared. */
    shared: join(dir, "shared"),
    /** Where a test finds a file of the machine. */
    path,
    /** Gives the program's stdout. If it fails, rejects with its stderr. */
    exec: (...args: string[]) => stdoutOf(inside(args)),
    /** Gives `{code, stdout, stderr}`, whether or not it fails. */
    tryExec: (...args: string[]) => run(inside(args)),
    journal: () => stdoutOf(inside(["journalctl", "--output=cat", `--unit=${UNIT}`])),
    /** The unit's properties. */
    async show(): Promise<Record<string, string>> {
      const lines = (await stdoutOf(inside(["systemctl", "show", UNIT]))).split("\n");
      return Object.fromEntries(lines.map((line) => line.split(/=(.*)/, 2)));
    },
    /** Writes a file of /etc/clustercontroller that only root may read. */
    configure: (file: string, text: string) =>
      writeFileSync(path(`/etc/clustercontroller/${file}`), text, { mode: 0o600 }),
    close,
  };
}

function install(root: string): void {
  const checkout = dirname(dirname(executable()));
  for (const path of ["bin", "crds", "dist", "package.json"]) {
    cpSync(join(checkout, path), join(root, PACKAGE, path), { recursive: true });
  }
  mkdirSync(join(root, "usr/local/bin"));
  symlinkSync(`/${PACKAGE}/bin/clustercontroller`, join(root, "usr/local/bin/clustercontroller"));
  // The unit cannot see a Node.js in a home directory.
  if (!process.execPath.startsWith("/usr/")) cpSync(process.execPath, join(root, "usr/local/bin/node"));
  cpSync(join(checkout, "deploy/systemd", UNIT), join(root, "etc/systemd/system", UNIT));
  mkdirSync(join(root, "etc/clustercontroller"), { mode: 0o700 });
}

async function ownCgroup(): Promise<string> {
  const { stdout } = await run(["findmnt", "--types=cgroup2", "--first-only", "--noheadings", "--output=TARGET"]);
  const own = /^0::(.*)$/m.exec(readFileSync("/proc/self/cgroup", "utf8"))?.[1];
  return stdout && own ? join(stdout.trim(), own) : expect.fail("a systemd of our own needs cgroup2 to be mounted");
}
