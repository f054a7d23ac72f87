import { readFileSync } from "node:fs";
import { Child, type Exit } from "./child.ts";

interface DashboardProcess {
  url: string;
  close(): Promise<Exit>;
}

/** Runs a `clustercontroller dashboard` command line, and resolves once it has printed its address. */
export async function launchDashboard(
  command: readonly string[],
  options: { logFile: string; env: NodeJS.ProcessEnv },
  signal: AbortSignal,
): Promise<DashboardProcess> {
  const child = new Child("the dashboard", command, options);
  const printed = (): string => /^http:\S+(?=\n)/m.exec(readFileSync(options.logFile, "utf8"))?.[0] ?? "";
  try {
    await child.until(() => printed() !== "", signal);
  } catch (error) {
    await child.stop("SIGKILL");
    throw error;
  }
  return { url: printed(), close: () => child.stop("SIGINT") };
}
