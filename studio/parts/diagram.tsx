import type { JSX } from "preact";
import { useEffect, useRef } from "preact/hooks";

export interface DiagramNode {
  readonly id: string;
  readonly column: number;
  readonly row: number;
  readonly kind: string;
}

export interface Edge {
  readonly from: string;
  readonly to: string;
  readonly dashed?: boolean;
}

interface Props {
  readonly label: string;
  readonly nodes: readonly DiagramNode[];
  readonly edges: readonly Edge[];
  readonly width: number;
  readonly selected?: string | undefined;
  onSelect?(id: string): void;
}

const HEIGHT = 28;
const GAP = { x: 32, y: 14 };

/** Boxes on a grid, with arrows between them. The boxes are HTML, so that keys and screen readers reach them. */
export function Diagram({ label, nodes, edges, width, selected, onSelect }: Props): JSX.Element {
  const places = new Map(
    nodes.map(({ id, column, row }) => [id, { x: column * (width + GAP.x), y: row * (HEIGHT + GAP.y) }]),
  );
  let size = { width: 0, height: 0 };
  for (const { x, y } of places.values())
    size = { width: Math.max(size.width, x + width), height: Math.max(size.height, y + HEIGHT) };

  const taken = new Set([...places.values()].map(({ x, y }) => `${x} ${y}`));
  const frame = useRef<HTMLDivElement>(null);
  useEffect(() => {
    frame.current?.querySelector("[aria-pressed=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [selected]);

  const curve = ({ from, to }: Edge): string => {
    const [a, b] = [places.get(from), places.get(to)];
    if (!a || !b) return "";
    if (a.x === b.x)
      return a.y < b.y
        ? `M${a.x + width / 2 - 8},${a.y + HEIGHT}V${b.y}`
        : `M${a.x + width / 2 + 8},${a.y}V${b.y + HEIGHT}`;
    const [start, end] = [a.y + HEIGHT / 2, b.y + HEIGHT / 2];
    const isClear = (y: number): boolean => {
      for (let x = a.x + width + GAP.x; x < b.x; x += width + GAP.x) if (taken.has(`${x} ${y}`)) return false;
      return true;
    };
    // An arrow that passed behind a box would seem to end there, so it takes a free row, or else a gap between rows.
    const lane = isClear(a.y) ? start : isClear(b.y) ? end : b.y + HEIGHT + GAP.y / 2;
    const bend = (x: number, y: number, nextY: number): string =>
      `H${x}C${x + GAP.x / 2},${y} ${x + GAP.x / 2},${nextY} ${x + GAP.x - 6},${nextY}`;
    const leaving = lane === start ? "" : bend(a.x + width, start, lane);
    return `M${a.x + width},${start}${leaving}${bend(b.x - GAP.x, lane, end)}H${b.x}`;
  };
  return (
    <div class="diagram" ref={frame}>
      <div style={inPixels(size)}>
        <svg {...size} role="img" aria-label={label}>
          <marker id="arrow" viewBox="0 0 6 6" refX="6" refY="3" markerWidth="6" markerHeight="6" orient="auto">
            <path d="M0,0L6,3L0,6z" />
          </marker>
          {edges.map((edge) => (
            <path
              key={`${edge.from} ${edge.to}`}
              d={curve(edge)}
              class={edge.dashed ? "edge dashed" : "edge"}
              marker-end="url(#arrow)"
            />
          ))}
        </svg>
        {nodes.map(({ id, kind }) => {
          const props = {
            class: `node ${kind}`,
            title: `${id}: ${kind}`,
            style: inPixels({ left: places.get(id)?.x ?? 0, top: places.get(id)?.y ?? 0, width, height: HEIGHT }),
          };
          return onSelect ? (
            <button key={id} type="button" {...props} aria-pressed={id === selected} onClick={() => onSelect(id)}>
              {id}
            </button>
          ) : (
            <span key={id} {...props}>
              {id.toLowerCase()}
            </span>
          );
        })}
      </div>
    </div>
  );
}

function inPixels(lengths: Record<string, number>): Record<string, string> {
  return Object.fromEntries(Object.entries(lengths).map(([name, length]) => [name, `${length}px`]));
}
