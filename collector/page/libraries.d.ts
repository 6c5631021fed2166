// The parts that the page uses of two libraries that come without types.

declare module "d3-selection" {
    export function select(element: Element): { datum(data: unknown): { call(chart: unknown): void } };
}

declare module "d3-flame-graph" {
    export interface Cell<Data> {
        id: number;
        depth: number;
        x0: number;
        data: Data;
        parent: Cell<Data> | null;
        children?: Cell<Data>[];
    }

    export interface Chart<Data> {
        width(pixels: number): this;
        cellHeight(pixels: number): this;
        minFrameSize(pixels: number): this;
        inverted(rootOnTop: boolean): this;
        transitionDuration(ms: number): this;
        resetHeightOnZoom(reset: boolean): this;
        getName(name: (cell: Cell<Data>) => string): this;
        setLabelHandler(label: (cell: Cell<Data>) => string): this;
        setColorMapper(colour: (cell: Cell<Data>) => string): this;
        setDetailsHandler(show: (label: string | null) => void): this;
        onClick(handle: (cell: Cell<Data>) => void): this;
        findById(id: number): Cell<Data>;
        zoomTo(cell: Cell<Data>): void;
        update(): this;
    }

    export default function flamegraph<Data>(): Chart<Data>;
}
