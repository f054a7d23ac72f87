/** Cuts a long text into pieces that can be parsed one by one, since the parser cannot be interrupted. */
import { STRIDE_CHARS } from "./pace.ts";

export interface Piece {
  text: string;
  /** Added to a line of the piece, it gives that of the whole. */
  linesBefore: number;
}

/** The text has Unix line ends. */
export function* piecesOf(text: string): Generator<Piece> {
  // Directives belong to the document that follows them.
  const marker = /\n(?<!\n%.*\n)---(?=\s)/g;
  let linesBefore = 0;
  for (let start = 0; start < text.length; ) {
    marker.lastIndex = start + STRIDE_CHARS;
    const end = (marker.exec(text)?.index ?? text.length) + 1;
    const piece = text.slice(start, end);
    yield { text: piece, linesBefore };
    linesBefore += piece.split("\n").length - 1;
    start = end;
  }
}
