import { join } from "node:path";
import { launchDashboard } from "../../src/playground/dashboard-process.ts";
import { PROGRAM_ENV } from "./environment.ts";
import { executable } from "./executable.ts";
import { scratchDir } from "./scratch.ts";

export async function startDashboard(kubeconfig: string, flags: string[] = []) {
  const command = [process.execPath, executable(), "dashboard", "-k", kubeconfig, ...flags];
  const options = { logFile: join(scratchDir("dashboard"), "log"), env: PROGRAM_ENV };
  const dashboard = await launchDashboard(command, options, new AbortController().signal);
  return { ...dashboard, cookie: await cookieFrom(dashboard.url) };
}

/** What a browser sends back once it has opened the printed address. */
export async function cookieFrom(url: string) {
  return (await fetch(url, { redirect: "manual" })).headers.get("set-cookie").split(";")[0];
}
