//! The 3:1 workload in Rust, on a thread of its own.

#[repr(C)]
struct Time(i64, i64);

extern "C" {
    fn clock_gettime(clock: i32, time: *mut Time) -> i32;
}

const THREAD_CPU_TIME: i32 = 3;

#[inline(always)]
fn spin(steps: u64) -> u64 {
    (0..steps).fold(0, |sum, step| sum ^ unsafe { std::ptr::read_volatile(&step) })
}

#[no_mangle]
#[inline(never)]
fn heavy(steps: u64) -> u64 {
    spin(3 * steps)
}

#[no_mangle]
#[inline(never)]
fn light(steps: u64) -> u64 {
    spin(steps)
}

#[no_mangle]
#[inline(never)]
fn run_round(steps: u64) -> u64 {
    heavy(steps) + light(steps)
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let worker = std::thread::spawn(move || {
        let (mut time, mut sum) = (Time(0, 0), 0);
        while time.0 as f64 + time.1 as f64 / 1e9 < seconds {
            sum ^= run_round(500_000 + time.1 as u64 % 1000);
            unsafe { clock_gettime(THREAD_CPU_TIME, &mut time) };
        }
        sum
    });
    worker.join().unwrap();
}
