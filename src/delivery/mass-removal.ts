export const REMOVAL_WINDOW_MS = 86_400_000;

/** More than half of a delivery's objects, and more than five. */
export function prunesTooMany(dropped: number, of: number): boolean {
  return dropped > 5 && dropped * 2 > of;
}

/** More than a tenth of a delivery's clusters within the window, and more than one. */
export function leavesTooMany(left: number, of: number): boolean {
  return left > 1 && left * 10 > of;
}
