/** The programs that some deliveries run. A fleet may need none of them, so what is amiss here is only a warning. */
import { tmpdir } from "node:os";
import { ROOT } from "../../api/cluster.ts";
import type { DaemonOptions } from "../../daemon/options.ts";
import { messageOf } from "../../runtime/errors.ts";
import { isRestrained, ProgramFailed, ProgramMissing, versionOf, withClosedDirectory } from "../../runtime/program.ts";
import { NEEDED_PROGRAMS, NEEDS, type NeededProgram } from "../../runtime/program-needs.ts";
import { type Finding, inTime, ok, type Patience, skipped, warn } from "./finding.ts";

const ADVICE: Record<NeededProgram, { neededBy: string; from: string }> = {
  helm: { neededBy: "deliveries of a chart", from: "https://helm.sh/docs/intro/install" },
  git: { neededBy: "deliveries from git", from: "the package git" },
  ssh: { neededBy: "deliveries from git over SSH", from: "the package openssh-client" },
  kustomize: {
    neededBy: "deliveries of a kustomization in git",
    from: "https://github.com/kubernetes-sigs/kustomize/releases",
  },
};
const NAME_THE_USER = "run the daemon as a user who has a name; under systemd, install the package libnss-systemd";

export async function checkPrograms(options: DaemonOptions, patience: Patience): Promise<Finding[]> {
  if (!options.kube || options.standalone) return [];
  const receives = options.shimSocket === undefined;
  const sends = options.modules.has("delivery");
  // An origin asks Helm what a range of versions means.
  const names = NEEDED_PROGRAMS.filter((name) => sends || (name === "helm" && receives));
  if (names.length === 0) return [];
  try {
    await withClosedDirectory(async () => {});
  } catch (error) {
    const [cause = "", cure = ""] = messageOf(error).split("; ");
    return [warn("tmp", `${cause}, so deliveries that need ${names.join(", ")} fail`, cure)];
  }
  const findings = [ok("tmp", `${tmpdir()} is writable`)];
  for (const name of names) findings.push(await checkProgram(name, options.name === ROOT, patience));
  if (findings.slice(1).some(({ status }) => status === "ok")) findings.push(await checkRestraints());
  return findings;
}

async function checkProgram(name: NeededProgram, isRoot: boolean, patience: Patience): Promise<Finding> {
  const { neededBy, from } = ADVICE[name];
  try {
    const { path, version } = await inTime(patience, () => versionOf(name));
    return ok(name, version ? `${path} is ${version}` : `${path} names no version`);
  } catch (error) {
    const said = error instanceof ProgramFailed ? error.stderr.trim().split("\n")[0] : undefined;
    const cause = said ? `${messageOf(error)}: ${said}` : messageOf(error);
    const install = `install ${name} ${NEEDS[name].oldest} or later on the daemon's PATH, from ${from}`;
    // Few members send deliveries, though the module is on in all of them.
    if (name !== "helm" && !isRoot && error instanceof ProgramMissing) {
      return skipped(name, `${cause}. Only ${neededBy} that are created in this cluster need it; ${install}`);
    }
    const cure = said?.startsWith("No user exists") ? NAME_THE_USER : install;
    return warn(name, `${cause}. Only ${neededBy} need it`, cure);
  }
}

async function checkRestraints(): Promise<Finding> {
  if (await isRestrained()) return ok("limits", "prlimit and setpriv restrain these programs");
  const message = "prlimit or setpriv does not run, so a program could outlive a daemon that is killed";
  return process.platform === "linux"
    ? warn("limits", message, "install the package util-linux")
    : skipped("limits", message);
}
