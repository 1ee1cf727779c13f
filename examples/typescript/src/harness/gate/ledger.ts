export type Row = Readonly<{ turn: number; tool: string; tokens: number }>;

/** One row for each successful result that the model was shown. */
export class Ledger {
  readonly #rows: Row[] = [];
  readonly #byTool = new Map<string, number>();
  #tokens = 0;
  #latestTurn: number | undefined;

  get rows(): readonly Row[] {
    return this.#rows;
  }

  get tokens(): number {
    return this.#tokens;
  }

  get latestTurn(): number | undefined {
    return this.#latestTurn;
  }

  tokensOf(tool: string): number {
    return this.#byTool.get(tool) ?? 0;
  }

  append(row: Row): void {
    this.#rows.push(Object.freeze({ ...row }));
    this.#byTool.set(row.tool, this.tokensOf(row.tool) + row.tokens);
    this.#tokens += row.tokens;
    this.#latestTurn = Math.max(row.turn, this.#latestTurn ?? row.turn);
  }
}
