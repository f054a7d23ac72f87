import { messageOf } from "../../../src/runtime/errors.ts";

/** What a host process can be asked. Arguments and answers are JSON. */
export type Calls = Record<string, (...args: never[]) => unknown>;

export interface Call {
  id: number;
  name: string;
  args: unknown[];
}

export interface Reply {
  id: number;
  value?: unknown;
  error?: string;
}

/** In a host process: answers the process that started it, and ends with it. */
export function serveCalls(calls: Calls): void {
  process.on("disconnect", () => process.kill(process.pid, "SIGKILL"));
  process.on("message", async ({ id, name, args }: Call) => {
    try {
      process.send?.({ id, value: await calls[name]?.(...(args as never[])) } satisfies Reply);
    } catch (error) {
      process.send?.({ id, error: messageOf(error) } satisfies Reply);
    }
  });
}
