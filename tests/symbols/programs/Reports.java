// Serves a request every 5 ms, and once builds a report instead.
public class Reports {
    static volatile long total;

    static void buildReport(long rows) {
        long sum = 0;
        for (long row = 0; row < rows; row++) sum = sum * 31 + row;
        total = sum;
    }

    // With an argument, it goes on until it is killed.
    public static void main(String[] arguments) throws InterruptedException {
        System.out.println("serving");
        do serve();
        while (arguments.length > 0);
    }

    static void serve() throws InterruptedException {
        for (int request = 0; request < 300; request++) {
            buildReport(1000);
            if (request == 250) {
                long end = System.nanoTime() + 900_000_000L;
                while (System.nanoTime() < end) buildReport(1_000_000);
            }
            Thread.sleep(5);
        }
    }
}
