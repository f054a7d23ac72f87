/** Kubernetes quantities, exactly: a whole number of billionths, as the API server holds them. */

type QuantityFormat = "DecimalSI" | "BinarySI" | "DecimalExponent";

interface Quantity {
  nanos: bigint;
  format: QuantityFormat;
}

export const UNIT = 1_000_000_000n;
export const MILLI = 1_000_000n;
export const MAX_INT64 = 2n ** 63n - 1n;

const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const LARGEST_BINARY = MAX_INT64 * UNIT;
const QUANTITY = /^([+-]?)(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d+)|([KMGTPE]i)|([numkMGTPE]?))$/;
/** Far beyond any real amount. They keep a hostile one from costing much to expand. */
const MAX_LENGTH = 128;
const MAX_EXPONENT = 128;

export class QuantityError extends Error {}

/** What is finer than a billionth rounds away from zero, as in Kubernetes. */
export function parseQuantity(given: string | number): Quantity {
  const text = String(given).trim();
  const [, sign, whole = "", fraction = "", exponent, binary, decimal = ""] =
    (text.length <= MAX_LENGTH && QUANTITY.exec(text)) || [];
  if (whole + fraction === "" || Number(exponent) > MAX_EXPONENT) {
    throw new QuantityError(`${JSON.stringify(text.slice(0, MAX_LENGTH))} is not a quantity, such as 500m or 1.5Gi`);
  }
  const tens = exponent === undefined ? (DECIMAL_SUFFIXES.indexOf(decimal) - 3) * 3 : Number(exponent);
  const scale = Math.max(tens + 9 - fraction.length, -2 * MAX_LENGTH);
  const digits = BigInt(whole + fraction) * 1024n ** BigInt(BINARY_SUFFIXES.indexOf(binary ?? ""));
  let nanos = scale >= 0 ? digits * 10n ** BigInt(scale) : divideUp(digits, 10n ** BigInt(-scale));
  if (binary && nanos > LARGEST_BINARY) nanos = LARGEST_BINARY;
  const format = binary ? "BinarySI" : exponent === undefined ? "DecimalSI" : "DecimalExponent";
  return { nanos: sign === "-" ? -nanos : nanos, format };
}

/** The canonical form: no fraction, and the largest suffix that loses nothing. */
export function formatQuantity({ nanos, format }: Quantity): string {
  if (nanos === 0n) return "0";
  const magnitude = nanos < 0n ? -nanos : nanos;
  if (format === "BinarySI" && nanos % UNIT === 0n && magnitude >= 1024n * UNIT) {
    const [mantissa, power] = factorOut(nanos / UNIT, 1024n, BINARY_SUFFIXES.length - 1);
    return `${mantissa}${BINARY_SUFFIXES[power]}`;
  }
  const most = format === "DecimalExponent" ? Number.POSITIVE_INFINITY : DECIMAL_SUFFIXES.length - 1;
  const [mantissa, power] = factorOut(nanos, 1000n, most);
  if (format !== "DecimalExponent") return `${mantissa}${DECIMAL_SUFFIXES[power]}`;
  return power === 3 ? `${mantissa}` : `${mantissa}e${(power - 3) * 3}`;
}

/** Up to a multiple of the step. */
export function roundUp(nanos: bigint, step: bigint): bigint {
  return divideUp(nanos, step) * step;
}

function divideUp(amount: bigint, divisor: bigint): bigint {
  return amount / divisor + (amount % divisor > 0n ? 1n : 0n);
}

function factorOut(amount: bigint, base: bigint, most: number): [mantissa: bigint, power: number] {
  let [mantissa, power] = [amount, 0];
  for (; power < most && mantissa % base === 0n; power++) mantissa /= base;
  return [mantissa, power];
}
