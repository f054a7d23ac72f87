import type { Assignment } from "../../messaging/assignments/ports.ts";
import { messageOf } from "../../runtime/errors.ts";
import { parseValue } from "../../runtime/parse.ts";
import { type Order, orderSchema } from "../order.ts";

/** What an assignment asks of this member. Lapsed: its origin has lost its authority. */
export type Instruction = Order | { action: "Unknown"; problem: string } | { action: "Lapsed" };

export function instructionOf({ body, isBinding }: Assignment): Instruction {
  if (!isBinding) return { action: "Lapsed" };
  try {
    return parseValue(orderSchema, body, "the order");
  } catch (error) {
    return { action: "Unknown", problem: `${messageOf(error)}; this cluster may need a newer clustercontroller` };
  }
}
