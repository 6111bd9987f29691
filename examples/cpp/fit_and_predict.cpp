#include <array>
#include <gradfit/gradfit.hpp>
#include <iostream>
#include <vector>

int main() {
  const std::vector<double> x{50, 2, 80, 3, 120, 3, 65, 4};  // Area and rooms, row by row.
  const std::vector<double> price{140, 210, 290, 190};

  const gradfit::Model fitted = gradfit::fit({gradfit::Matrix::row_major(x.data(), 4, 2), price});
  std::cout << "price = " << fitted.intercept << " + " << fitted.coefficients[0] << " area + "
            << fitted.coefficients[1] << " rooms\n";
  fitted.save("prices.json");

  const gradfit::Model loaded = gradfit::Model::load("prices.json");
  const std::vector<double> new_row{100, 3};
  std::cout << "100 square metres, 3 rooms: "
            << loaded.predict(gradfit::Matrix::row_major(new_row.data(), 1, 2)).values[0] << '\n';

  // A model fitted on a table parses raw rows from a file, a string or an Arrow stream.
  const std::array training_table{
      gradfit::Source::text("town,area,price\nA,50,140\nA,80,200\nB,50,190\n")};
  const std::array new_table{gradfit::Source::text("area,town\n100,B\n")};
  const gradfit::Model table_model = gradfit::fit_table(training_table, {.target = "price"}).model;
  std::cout << "100 square metres in B: "
            << gradfit::predict_table(table_model, new_table).values[0] << '\n';
}
