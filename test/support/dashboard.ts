import { join } from "node:path";
import { launchDashboard } from "../../src/playground/dashboard-process.ts";
import { PROGRAM_ENV } from "./environment.ts";
import { executable } from "./executable.ts";
import { scratchDir } from "./scratch.ts";

export function startDashboard(kubeconfig: string, flags: string[] = []) {
  const command = [process.execPath, executable(), "dashboard", "-k", kubeconfig, ...flags];
  const options = { logFile: join(scratchDir("dashboard"), "log"), env: PROGRAM_ENV };
  return launchDashboard(command, options, new AbortController().signal);
}
